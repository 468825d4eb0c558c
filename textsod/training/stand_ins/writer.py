"""A data set to a table of alternatives and rated masks, in the layout that training reads."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.images import check_fit, load_photo, to_bytes
from textsod.datasets import Sample
from textsod.datasets.table import COLUMNS, TABLE
from textsod.training.stand_ins.alternatives import (
    Pixels,
    instances_and_unions,
    paste,
    separate_objects,
)
from textsod.training.stand_ins.damage import TRAINED, damage, level, small_plane


def write_stand_ins(samples: Sequence[Sample], out: Path, damaged: int, pasted: int) -> int:
    """Write `damaged` spoilt masks for each photo, and `pasted` new photos. Count the photos."""
    if out.exists() and (not out.is_dir() or (out / TABLE).exists()):
        raise InputError(f"{out} already exists: choose another folder, or delete it")
    rng, rows = np.random.default_rng(0), []
    for number, (photo, truths) in enumerate(_photos(samples, out, pasted, rng)):
        files = [_save(out / "masks" / f"{number}-{i}.png", mask) for i, mask in enumerate(truths)]
        levels: list[tuple[Path, float | str]] = [(file, "") for file in files]
        if damaged and truths[0].mean() > 1:
            levels += [(files[0], 4), *((file, 3) for file in files[1:2])]
            for index in range(damaged):
                severity, kind = rng.random(), str(rng.choice(list(TRAINED)))
                mask = to_bytes(damage(small_plane(truths[0]), kind, severity, rng))
                file = _save(out / "damaged" / f"{number}-{index}.png", mask)
                levels.append((file, level(severity)))
        rows += [(_cell(photo, out), _cell(file, out), grade) for file, grade in levels]
    if not rows:
        raise InputError("no photo has a saliency mask, or two or three prominent instances")
    csv.writer(table := io.StringIO()).writerows([COLUMNS, *rows])
    write_atomically(out / TABLE, table.getvalue().encode())
    return len({row[0] for row in rows})


def _photos(
    samples: Sequence[Sample], out: Path, pasted: int, rng: np.random.Generator
) -> Iterator[tuple[Path, list[Pixels]]]:
    single = []
    for sample in tqdm(samples, "Making stand-ins", unit="photo"):
        if sample.saliency:
            others = separate_objects(mask := sample.saliency())
            single += [] if others else [(sample.path, sample.saliency)]
            yield sample.path, [mask, *others]
        elif truths := instances_and_unions(sample):
            yield sample.path, truths
    order = rng.permutation(len(single)).tolist()
    for first, second in pairwise(order):
        if not pasted:
            break
        (path, read), (other, outline) = single[first], single[second]
        photo, mask = load_photo(path), read()
        check_fit(mask, photo.shape, path)
        mask = np.asarray(Image.fromarray(mask).resize(photo.shape[::-1]))
        if made := paste(photo.rgb, mask, load_photo(other).rgb, outline(), rng):
            pasted -= 1
            # It keeps the name, which keeps it on the same side of the validation split.
            yield _save(out / "pasted" / str(first) / f"{path.stem}.jpg", made[0]), made[1]


def _save(path: Path, pixels: Pixels) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=92, compress_level=1)
    return path


def _cell(path: Path, out: Path) -> str:
    """It starts with a dot, so that a spreadsheet never takes a name for a formula."""
    return f"./{Path(os.path.relpath(path.resolve(), out.resolve())).as_posix()}"
