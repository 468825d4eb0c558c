"""Named photos put side by side, so that a word has to choose among things that all stand out.

Alone in its photo, a named thing is the salient one, and the words teach little.
"""

import io
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.images import load_photo
from psod_core.photo import Photo
from psod_core.records import digest
from textsod.datasets import Sample
from textsod.training.labelling.writer import Job, Labels

SIDE = 448
Cell = tuple[Sample, tuple[int, int, int, int]]  # With its (x0, y0, x1, y1).


def collage_jobs(samples: Sequence[Sample], count: int, folder: Path) -> list[Job]:
    """Draws the pictures into `folder`, from the samples that have one name."""
    by_name: dict[str, list[Sample]] = {}
    for sample in samples:
        if len(sample.regions) == 1:
            by_name.setdefault(next(iter(sample.regions)), []).append(sample)
    if len(by_name) < 2:
        raise InputError("collages need photos of two or more names, with one name in each")
    jobs = []
    for cells in tqdm(islice(_layouts(by_name), count), "Joining", count, unit="picture"):
        key = digest(repr([(digest(sample.path.read_bytes()), box) for sample, box in cells]))
        if not (path := folder / f"{key[:16]}.jpg").exists():
            picture = _drawn([(load_photo(sample.path).rgb, box) for sample, box in cells], "RGB")
            picture.save(buffer := io.BytesIO(), "JPEG", quality=92)
            write_atomically(path, buffer.getvalue())
        jobs.append(Job(path, partial(_label, cells), None))
    return jobs


def _layouts(by_name: dict[str, list[Sample]]) -> Iterator[list[Cell]]:
    """Half are of names that sort together, which for WordNet ids are look-alikes."""
    rng, names = random.Random(0), sorted(by_name)
    while True:
        x, y = (round(SIDE * rng.uniform(0.35, 0.65)) for _ in "xy")
        left, right = (0, 0, x, SIDE), (x, 0, SIDE, SIDE)
        boxes = rng.choice(
            [
                [left, right],
                [(0, 0, SIDE, y), (0, y, SIDE, SIDE)],
                [left, (x, 0, SIDE, y), (x, y, SIDE, SIDE)],
                [(0, 0, x, y), (0, y, x, SIDE), right],
            ][: 4 if len(names) > 2 else 2]
        )
        start = rng.randrange(max(len(names) - 40, 1))
        chosen = rng.sample(rng.choice([names, names[start : start + 40]]), len(boxes))
        yield [(rng.choice(by_name[name]), box) for name, box in zip(chosen, boxes, strict=True)]


def _drawn(parts: Sequence[tuple[np.ndarray, tuple[int, int, int, int]]], mode: str) -> Image.Image:
    picture = Image.new(mode, (SIDE, SIDE))
    for pixels, (x0, y0, x1, y1) in parts:
        picture.paste(Image.fromarray(pixels).resize((x1 - x0, y1 - y0)), (x0, y0))
    return picture


def _label(cells: list[Cell], _: Photo) -> Labels:
    masks = [(n, _drawn([(mask(), box)], "L")) for s, box in cells for n, mask in s.regions.items()]
    return Labels([(name, np.asarray(mask) > 127) for name, mask in masks], absent=())
