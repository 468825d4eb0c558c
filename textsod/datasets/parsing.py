"""Clothing Co-Parsing's layout: a MATLAB file of class numbers for each labelled photo."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from psod_core.errors import InputError
from textsod.datasets.folders import by_key, hidden, pictures
from textsod.datasets.sample import Sample

NAMES = "label_list.mat"


def read_parsing(root: Path) -> list[Sample]:
    """Photos without a map of their pixels are left out, as half of that set's are."""
    names = [str(cell[0]) for cell in _read(root / NAMES, "label_list")[0]]
    photos, searched = by_key(pictures(root / "photos"), root / "photos", ".jpg"), names[1:]
    maps = [*root.glob("masks/*.mat"), *root.glob("annotations/pixel-level/*.mat")]
    samples = []
    for file in sorted(file for file in maps if not hidden(file, root)):
        if file.stem not in photos:
            raise InputError(f"{file} has no photo in {root / 'photos'}")
        numbers = np.flatnonzero(np.bincount(_read(file, "groundtruth").ravel()))
        if numbers[-1] >= len(names):
            raise InputError(f"{file} has class {numbers[-1]}, which {NAMES} doesn't name")
        regions = {names[n]: partial(_region, file, n) for n in numbers.tolist() if n}
        samples.append(Sample(photos[file.stem], regions, searched=dict.fromkeys(searched, "")))
    return samples


def _read(file: Path, variable: str) -> NDArray[np.uint8]:
    try:
        return np.asarray(loadmat(file)[variable])
    except Exception as error:  # SciPy's reader raises many kinds.
        raise InputError(f"{file} isn't a MATLAB file that holds `{variable}`") from error


def _region(file: Path, number: int) -> NDArray[np.uint8]:
    return np.ascontiguousarray(_read(file, "groundtruth") == number, np.uint8) * 255
