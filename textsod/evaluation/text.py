"""The figures of `textsod eval text`, all through the public API. docs/accuracy.md defines them."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from psod_core.errors import InputError
from textsod.datasets import Sample
from textsod.pipeline import Pipeline

LARGE, SMALL = 0.03, 0.005
KINDS = ("animal", "vehicle", "food", "furniture")
PHRASES = Path(__file__).with_name("phrases.csv")
Region = NDArray[np.bool_]


class Question(NamedTuple):
    """One prompt for one photo."""

    figure: str
    name: str
    prompt: str
    truth: Region | None = None  # None if it is absent.


class Answer(NamedTuple):
    """How a question went."""

    sample: Sample
    figure: str
    name: str
    found: bool
    iou: float


class Figure(NamedTuple):
    """A figure, and how many (photo, prompt) pairs it rests on."""

    value: float
    pairs: int


def iou(one: Region, other: Region) -> float:
    """Intersection over union. Two empty masks agree."""
    union = np.count_nonzero(one | other)
    return float(np.count_nonzero(one & other) / union) if union else 1.0


def questions(sample: Sample, phrases: dict[str, dict[str, str]]) -> Iterator[Question]:
    """Absent names are drawn by the photo's name, so that they don't depend on the other photos."""
    regions = {name: mask() > 127 for name, mask in sample.regions.items()}
    for name, truth in regions.items():
        if truth.mean() >= LARGE:
            yield Question("names", name, name, truth)
            for column, phrase in phrases.get(name, {}).items():
                yield Question(column, name, phrase, truth)
        elif truth.mean() >= SMALL:
            yield Question("small", name, name, truth)
    for kind in KINDS:
        members = [truth for name, truth in regions.items() if sample.searched.get(name) == kind]
        if members and (truth := np.logical_or.reduce(members)).mean() >= LARGE:
            yield Question("kinds", kind, kind, truth)
    rng, absent = random.Random(sample.path.stem), sorted(sample.absent())
    for name in rng.sample(absent, min(3, len(absent))):
        yield Question("absent", name, name)
    if regions and (alike := sample.look_alikes(max(regions, key=lambda n: regions[n].sum()))):
        # Asking for all of them gives the mean of a random draw, without its luck.
        yield from (Question("look-alike", name, name) for name in alike)


def ask(
    pipeline: Pipeline,
    samples: Sequence[Sample],
    languages: bool = False,
    exact: Pipeline | None = None,
) -> list[Answer]:
    """Put every question to `pipeline`. If `exact` is given, compare the Names masks with its."""
    with PHRASES.open(encoding="utf-8", newline="") as file:
        phrases = {row.pop("name"): row for row in csv.DictReader(file)}
    if not languages:
        phrases = {name: {"rewording": row["rewording"]} for name, row in phrases.items()}
    answers = []
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        scene = pipeline.encode(sample.path)
        reference = exact and exact.encode(sample.path)
        for figure, name, prompt, truth in questions(sample, phrases):
            result = scene.segment([prompt])
            mask = result.mask > 0.5
            if truth is not None and truth.shape != mask.shape:
                raise InputError(f"{sample.path} isn't the size of its masks when it is upright")
            answers.append(
                Answer(sample, figure, name, result.found, 0 if truth is None else iou(mask, truth))
            )
            if reference and figure == "names":
                agreement = iou(mask, reference.segment([prompt]).mask > 0.5)
                answers.append(Answer(sample, "agreement", name, result.found, agreement))
    return answers


def summarise(answers: Sequence[Answer]) -> dict[str, Figure]:
    """The figures for which there were questions."""
    by: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        by[answer.figure].append(answer)
    names, kinds = by.pop("names", []), by.pop("kinds", [])
    alike = defaultdict(list)
    for answer in by.pop("look-alike", []):
        alike[answer.sample].append(answer.found)
    columns: dict[str, Sequence[float]] = {
        "Names": [a.iou for a in names],
        "Names, person": [a.iou for a in names if a.name == "person"],
        "Names, all but person": [a.iou for a in names if a.name != "person"],
        "Small objects": [a.iou for a in by.pop("small", [])],
        "Kinds": [a.iou for a in kinds],
        "Kinds, animal": [a.iou for a in kinds if a.name == "animal"],
        "Present but not found": [not a.found for a in names],
        "Absent but found": [a.found for a in by.pop("absent", [])],
        "Look-alike found": [fmean(found) for found in alike.values()],
        "Agreement with fp32": [a.iou for a in by.pop("agreement", [])],
    }
    figures = {
        title: Figure(fmean(values), len(values)) for title, values in columns.items() if values
    }

    plain = {(a.sample, a.name): a.iou for a in names}
    phrased = {"Rewordings": by.pop("rewording", [])}
    phrased["Other languages"] = [answer for column in by.values() for answer in column]
    phrased |= {language.capitalize(): column for language, column in by.items()}
    for title, column in phrased.items():
        if base := sum(plain[a.sample, a.name] for a in column):
            figures[f"{title} / names"] = Figure(sum(a.iou for a in column) / base, len(column))
    return figures
