"""Photos with their cached features, and the text model's maps to prompt the decoder with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from psod_core.files import write_atomically
from psod_core.layers import mirror
from psod_core.photo import Photo
from psod_core.pipeline import PSOD
from psod_core.records import digest
from psod_core.store import halves
from textsod.checkpoint import TextModel
from textsod.datasets import Mask, Sample
from textsod.encoders import ImageEncoders
from textsod.model.aligned_encoder import Aligned
from textsod.prompts import tidy
from textsod.training.cache import FeatureCache, fill, load_features, quantised


@dataclass(frozen=True)
class Item:
    """A sample, and where its tensors are."""

    sample: Sample
    file: Path
    maps: Path | None


class Loaded:
    """An item in memory, mirrored or not."""

    def __init__(self, item: Item, side: int, mirrored: bool = False) -> None:
        self.item, self.sample, self.side, self.mirrored = item, item.sample, side, mirrored
        stored = load_file(item.file)
        self.shape = int(stored["shape"][0]), int(stored["shape"][1])
        self.rgb = self._turn(stored["rgb"])  # uint8 (3, photo_size, photo_size)
        # Mirroring the features stands in for encoding a mirrored photo.
        self.layers = (mirror(stored["layers"]) if mirrored else stored["layers"]) * stored["steps"]

    def _turn(self, grid: Tensor) -> Tensor:
        return grid.flip(-1) if self.mirrored else grid

    def read(self, masks: Sequence[Mask]) -> Tensor:
        """(len(masks), side, side) in [0, 1]."""
        small = [self.sample.shrunk(mask, self.shape, self.side) for mask in masks]
        return (
            self._turn(torch.stack(small)) / 255 if small else torch.zeros(0, self.side, self.side)
        )

    @cached_property
    def truths(self) -> Tensor:
        """The true saliency masks, with the preferred one first."""
        sample = self.sample
        return self.read([sample.saliency, *sample.alternatives] if sample.saliency else [])

    @cached_property
    def maps(self) -> dict[str, Tensor]:
        """The text model's (h, w) logits for each name in the photo."""
        if not self.item.maps:
            return {}
        logits = self._turn(load_file(self.item.maps)["logits"])
        return dict(zip(self.sample.regions, logits, strict=True))


def make_items(
    samples: Sequence[Sample], psod: PSOD, text: TextModel | None, cache: Path
) -> dict[Sample, Item]:
    """Encode whatever the cache lacks. With `text`, photos that have instances get its maps."""
    config = psod.network.config
    folder = cache / config.encoder_fingerprint() / f"{psod.precision}-{config.photo_size}"
    files = fill(folder, samples, partial(_encode, psod))
    named = [sample for sample in samples if sample.instances]
    maps = _maps(named, text, psod, cache) if text and named else {}
    return {sample: Item(sample, files[sample], maps.get(sample)) for sample in samples}


def _encode(psod: PSOD, photo: Photo) -> dict[str, Tensor]:
    rgb = photo.square(psod.network.config.photo_size)[0]
    layers, steps = quantised(psod.layers(photo)[0])
    return {"rgb": (255 * rgb).round().byte(), "layers": layers, "steps": steps}


@torch.no_grad()
def _maps(samples: list[Sample], text: TextModel, psod: PSOD, root: Path) -> dict[Sample, Path]:
    cache = FeatureCache(root, ImageEncoders(text.config, psod.device, psod.precision))
    head, features = text.head.to(psod.device), cache.photos(samples)
    folder = cache.folder / f"maps-{digest(halves(head.state_dict()))[:16]}"
    names = sorted({name for sample in samples for name in sample.regions})
    embeddings = dict(zip(names, cache.phrases([tidy(name) for name in names]), strict=True))
    files = {s: folder / digest(repr([features[s].name, *s.regions]))[:32] for s in samples}
    missing = [sample for sample in samples if not files[sample].exists()]
    for sample in tqdm(missing, "Mapping names", unit="photo", disable=not missing):
        if not files[sample].exists():
            stored = load_features(features[sample])
            stored = {name: value[None].to(psod.device) for name, value in stored.items()}
            guide = head.guide(stored["guide"])
            space = head.embed(Aligned(*(stored[name] for name in Aligned._fields)), guide)
            words = torch.stack([embeddings[name] for name in sample.regions]).to(psod.device)
            logits = head.answer(space, guide, words[None]).logits[0].contiguous().cpu()
            write_atomically(files[sample], save({"logits": logits}))
    return files
