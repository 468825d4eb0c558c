"""Any method's saved predictions, scored against a set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import load_mask
from textsod.datasets.folders import by_key, pictures
from textsod.evaluation.cases import Case, check_missing
from textsod.evaluation.metrics import Measures, average, iou, measure

Over = Literal["photos", "groups"]


class Scored(NamedTuple):
    """One photo's result."""

    case: Case
    prediction: Path
    measures: Measures
    iou: float


@dataclass(frozen=True)
class Row:
    """One method on one set."""

    method: str
    photos: Sequence[Scored]
    left_out: int = 0

    def groups(self) -> dict[str, Row]:
        """The same, group by group."""
        members = defaultdict(list)
        for photo in self.photos:
            members[photo.case.group].append(photo)
        return {group: Row(self.method, photos) for group, photos in members.items()}

    def mean(self, over: Over = "photos") -> tuple[Measures, float]:
        """The Python toolboxes average over photos, and the sets' MATLAB code over groups."""
        means = [(photo.measures, photo.iou) for photo in self.photos]
        if over == "groups":
            means = [group.mean() for group in self.groups().values()]
        return average([measures for measures, _ in means]), float(np.mean([i for _, i in means]))

    def figures(self, over: Over = "photos") -> dict[str, float]:
        """By name."""
        measures, overlap = self.mean(over)
        return {**measures.figures(), "IoU": overlap}


def read_prediction(file: Path, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """At the true mask's size, as the toolboxes score it."""
    return np.asarray(
        Image.fromarray(load_mask(file)).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    )


def score(method: str, cases: Sequence[Case], folder: Path, skip_missing: bool = False) -> Row:
    """`folder` mirrors the set's masks."""
    if not folder.is_dir():
        raise InputError(f"{folder} isn't a folder")
    files = by_key(pictures(folder), folder, ".png")
    missing = [f"{folder / case.key}.png" for case in cases if case.key not in files]
    check_missing(missing, skip_missing and len(missing) < len(cases))
    photos = []
    for case in tqdm([case for case in cases if case.key in files], "Scoring", unit="photo"):
        truth = case.truth()
        guess = read_prediction(files[case.key], truth.shape)
        photos.append(Scored(case, files[case.key], measure(guess, truth), iou(guess > 127, truth)))
    return Row(method, photos, len(missing))
