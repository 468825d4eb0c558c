"""PSOD's own rough masks for labelled photos, so that the refiner learns from real mistakes."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save
from torch import Tensor
from tqdm import tqdm

from psod_core.files import write_atomically
from psod_core.images import load_photo, shrink
from psod_core.masks import crisp, overlaps
from psod_core.pipeline import PSOD
from psod_core.prompts import Prompt
from psod_core.records import digest
from psod_core.store import halves
from textsod.datasets import Sample

# Saliency sets show close-ups. On a page of 2×2 photos, subjects are as small as in a scene.
PAGES = (1, 1, 1, 2, 2)
PAGE = 672
LEAST_IOU = 0.7  # A rough mask that is further off is of something else, which no edge mends.


def rough_masks(samples: Sequence[Sample], psod: PSOD, cache: Path) -> dict[Sample, Path]:
    """Each sample's file of logits, for those where PSOD found what the true mask shows."""
    folder = cache / f"rough-{digest(halves(psod.network.state_dict()))[:16]}"
    pages: list[Sequence[Sample]] = []
    while samples:
        count = PAGES[len(pages) % len(PAGES)] ** 2
        count = count if count <= len(samples) else 1
        pages.append(samples[:count])
        samples = samples[count:]
    files: dict[Sample, Path] = {}
    for index in tqdm(np.random.permutation(len(pages)), "Rough masks", unit="page"):
        page = pages[index]  # In a random order, so that several processes share the work.
        name = digest(b"".join(s.path.read_bytes() for s in page))[:32]
        paths = [folder / f"{name}-{place}" for place in range(len(page))]
        if not paths[-1].exists():
            for path, logits in zip(paths, _segment(page, psod), strict=True):
                write_atomically(path, b"" if logits is None else save({"logits": logits.half()}))
        files |= {s: path for s, path in zip(page, paths, strict=True) if path.stat().st_size}
    return files


def _segment(samples: Sequence[Sample], psod: PSOD) -> list[Tensor | None]:
    across, config = round(len(samples) ** 0.5), psod.network.config
    cell, side = PAGE // across, config.mask_size // across
    places, page = list(product(range(across), repeat=2)), Image.new("RGB", (PAGE, PAGE))
    for (row, column), sample in zip(places, samples, strict=True):
        photo = Image.fromarray(load_photo(sample.path).rgb).resize((cell, cell))
        page.paste(photo, (column * cell, row * cell))
    scene, found = psod.encode(page), list[Tensor | None]()
    for (row, column), sample in zip(places, samples, strict=True):
        assert sample.saliency
        truth, prompt = shrink(sample.saliency(), side) > 127, Prompt()
        if across > 1 and truth.any():
            low, high = (truth.nonzero().flip(1) / side).aminmax(dim=0)
            margin, corner = 0.1 * (high - low) + 0.02, torch.tensor([column, row])
            box = (torch.stack([low - margin, high + margin]).clamp(0, 1) + corner) / across
            prompt = Prompt(box=tuple(box.flatten().tolist()))
        logits = scene.decode(prompt).narrow(1, row * side, side).narrow(2, column * side, side)
        iou, best = overlaps(logits > 0, truth[None])[:, 0].max(0)
        nearest = crisp(logits[best, None], config.selection.sharpness)[0]
        found.append(nearest if iou >= LEAST_IOU else None)
    return found
