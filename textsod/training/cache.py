"""Frozen features on disk, so that each photo and phrase is encoded once for any number of runs."""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from psod_core.files import write_atomically
from psod_core.images import load_photo
from psod_core.photo import Photo
from psod_core.records import digest
from textsod.datasets import Sample
from textsod.encoders import ImageEncoders
from textsod.model.sfe import guide_size
from textsod.model.text_encoder import TextEncoder

TEXT_BATCH = 32
QUANTISED = ("guide", "layers")


def fill(
    folder: Path, samples: Iterable[Sample], encode: Callable[[Photo], dict[str, Tensor]]
) -> dict[Sample, Path]:
    """Each sample's file in `folder`, named by content so that an edited photo is encoded anew."""
    files = {}
    for sample in samples:
        content = sample.path.read_bytes() + str(sample.crop or "").encode()
        files[sample] = folder / digest(content)[:32]
    missing = [sample for sample, file in files.items() if not file.exists()]
    random.Random().shuffle(missing)  # Several processes then share the work.
    for sample in tqdm(missing, "Encoding photos", unit="photo", disable=not missing):
        if not files[sample].exists():
            whole = load_photo(sample.path)
            alpha = None if whole.alpha is None else sample.view(whole.alpha)
            features = encode(Photo(sample.view(whole.rgb), alpha, whole.profile))
            features = {name: tensor.contiguous().cpu() for name, tensor in features.items()}
            write_atomically(files[sample], save({**features, "shape": torch.tensor(whole.shape)}))
    return files


def quantised(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """(N, C) features as a byte each, so that thousands of photos stay in memory, and each
    channel's step.
    """
    steps = tokens.abs().amax(0) / 127 + 1e-8 if tokens.numel() else torch.ones(())
    return (tokens / steps).round().to(torch.int8), steps


def load_features(file: Path, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    """One of `FeatureCache`'s files: "guide", "rgb" and the fields of `Aligned`.

    `dtype` is that of the three large ones.
    """
    stored = load_file(file)
    features = {n: stored[n].to(dtype).mul_(stored[f"{n} steps"].to(dtype)) for n in QUANTISED}
    features["dense"] = stored["dense"].to(dtype)
    return {**features, "whole": stored["whole"].float(), "rgb": stored["rgb"] / 255}


class FeatureCache:
    """The text model's features, in a folder that is named after the encoders."""

    def __init__(self, root: Path, encoders: ImageEncoders) -> None:
        self.encoders = encoders
        self.folder = root / encoders.config.encoder_fingerprint()
        self.photo_folder = self.folder / f"{encoders.precision}-bytes"

    def photos(self, samples: Iterable[Sample]) -> dict[Sample, Path]:
        """Each sample's feature file, encoding the photos that have none."""
        return fill(self.photo_folder, samples, self._encode)

    def _encode(self, photo: Photo) -> dict[str, Tensor]:
        layers, output = self.encoders.saliency(photo)
        aligned = self.encoders.aligned(photo, output)
        features = {
            "rgb": (255 * photo.square(guide_size(layers.shape[1]))[0]).round().byte(),
            "dense": aligned.dense[0].half(),
            "whole": aligned.whole[0].half(),
        }
        for name, tokens in zip(QUANTISED, (layers, aligned.layers), strict=True):
            features[name], features[f"{name} steps"] = quantised(tokens[0])
        return features

    def phrases(self, phrases: Sequence[str]) -> Tensor:
        """(len(phrases), D) embeddings in fp32."""
        known: dict[str, Tensor] = {}
        for file in sorted((self.folder / "text").glob("[!.]*")):
            known |= load_file(file)
        if missing := sorted({phrase for phrase in phrases if digest(phrase) not in known}):
            encode = TextEncoder(self.encoders.config.aligned)
            for start in tqdm(range(0, len(missing), TEXT_BATCH), "Encoding text", unit="batch"):
                batch = missing[start : start + TEXT_BATCH]
                rows = {digest(p): row.clone() for p, row in zip(batch, encode(batch), strict=True)}
                write_atomically(self.folder / "text" / digest("".join(rows)), save(rows))
                known |= rows
        return torch.stack([known[digest(phrase)] for phrase in phrases]).float()
