"""Frozen features on disk, so that each photo and phrase is encoded once for any number of runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from textsod.config import digest
from textsod.encoders import ImageEncoders
from textsod.files import write_atomically
from textsod.images import load_photo
from textsod.model.sfe import guide_size
from textsod.model.text_encoder import TextEncoder

TEXT_BATCH = 32


class FeatureCache:
    """Keyed by content and by the encoders, so an edited photo or config never reads stale data."""

    def __init__(self, root: Path, encoders: ImageEncoders) -> None:
        self.encoders = encoders
        self.folder = root / encoders.config.encoder_fingerprint()
        self.photo_folder = self.folder / encoders.precision

    def photos(self, paths: Iterable[Path]) -> dict[Path, Path]:
        """Each photo's feature file, encoding the photos that have none."""
        files = {path: self.photo_folder / digest(path.read_bytes())[:32] for path in paths}
        missing = [path for path, file in files.items() if not file.exists()]
        for path in tqdm(missing, "Encoding photos", unit="photo", disable=not missing):
            if not files[path].exists():  # A copy of it, or another run, may have got there first.
                write_atomically(files[path], save(self._encode(path)))
        return files

    def _encode(self, path: Path) -> dict[str, Tensor]:
        photo = load_photo(path)
        layers, output = self.encoders.saliency(photo)
        features = {
            "guide": layers,
            "rgb": photo.square(guide_size(layers.shape[1])),
            **self.encoders.aligned(photo, output)._asdict(),
        }
        halves = {name: value[0].half().contiguous().cpu() for name, value in features.items()}
        return {**halves, "shape": torch.tensor(photo.shape)}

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
