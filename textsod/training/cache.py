"""Frozen features on disk, so that each photo and phrase is encoded once for any number of runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from textsod.config import digest
from textsod.datasets import Sample
from textsod.encoders import ImageEncoders
from textsod.files import write_atomically
from textsod.images import Photo, load_photo
from textsod.model.sfe import guide_size
from textsod.model.text_encoder import TextEncoder

TEXT_BATCH = 32


class FeatureCache:
    """Keyed by content and by the encoders, so an edited photo or config never reads stale data."""

    def __init__(self, root: Path, encoders: ImageEncoders) -> None:
        self.encoders = encoders
        self.folder = root / encoders.config.encoder_fingerprint()
        self.photo_folder = self.folder / encoders.precision

    def photos(self, samples: Iterable[Sample]) -> dict[Sample, Path]:
        """Each sample's feature file, encoding the photos that have none."""
        files = {}
        for sample in samples:
            content = sample.path.read_bytes() + str(sample.crop or "").encode()
            files[sample] = self.photo_folder / digest(content)[:32]
        missing = [sample for sample, file in files.items() if not file.exists()]
        for sample in tqdm(missing, "Encoding photos", unit="photo", disable=not missing):
            # A copy of it, or another run, may have got there first.
            if not files[sample].exists():
                write_atomically(files[sample], save(self._encode(sample)))
        return files

    def _encode(self, sample: Sample) -> dict[str, Tensor]:
        whole = load_photo(sample.path)
        alpha = None if whole.alpha is None else sample.view(whole.alpha)
        photo = Photo(sample.view(whole.rgb), alpha, whole.profile)
        layers, output = self.encoders.saliency(photo)
        features = {
            "guide": layers,
            "rgb": photo.square(guide_size(layers.shape[1])),
            **self.encoders.aligned(photo, output)._asdict(),
        }
        halves = {name: value[0].half().contiguous().cpu() for name, value in features.items()}
        return {**halves, "shape": torch.tensor(whole.shape)}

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
