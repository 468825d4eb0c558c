"""The figures of `textsod eval text`, all through the public API. docs/accuracy.md defines them."""

import csv
import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.masks import deepest
from psod_core.prompts import Point
from textsod.datasets import Sample
from textsod.evaluation.metrics import Region, iou
from textsod.evaluation.sheet import CELLS, Cell
from textsod.pipeline import Pipeline

LARGE, SMALL = 0.03, 0.005
KINDS = ("animal", "vehicle", "food", "furniture")
PHRASES = Path(__file__).with_name("phrases.csv")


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
    looked_again: bool = False


class Figure(NamedTuple):
    """A figure, and how many (photo, prompt) pairs it rests on."""

    value: float
    pairs: int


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
            overlap, again = 0 if truth is None else iou(mask, truth), scene.looked_again(prompt)
            answers.append(Answer(sample, figure, name, result.found, overlap, again))
            if figure != "names" or truth is None:
                continue
            others = {
                "unsteered": (scene.segment([prompt], steer=False), truth),
                "clicked": (scene.segment([prompt], points=click(mask, truth)), truth),
            }
            if reference:
                others["agreement"] = reference.segment([prompt]), mask
            for kind, (other, wanted) in others.items():
                answers.append(
                    Answer(sample, kind, name, other.found, iou(other.mask > 0.5, wanted))
                )
    return answers


def names_only(
    pipeline: Pipeline,
    samples: Sequence[Sample],
    names: Collection[str] | None = None,
    steer: bool = True,
) -> list[float]:
    """The IoUs of the Names pairs, or of those that have one of `names`."""
    ious = []
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        pairs = [
            (name, truth)
            for figure, name, _, truth in questions(sample, {})
            if figure == "names" and truth is not None and (names is None or name in names)
        ]
        if pairs:
            scene = pipeline.encode(sample.path)
            ious += [iou(scene.segment([n], steer=steer).mask > 0.5, truth) for n, truth in pairs]
    return ious


def found_if_absent(
    pipeline: Pipeline, samples: Sequence[Sample], names: Collection[str]
) -> list[bool]:
    """Whether each of `names` is found, in each photo that lacks it."""
    found = []
    for sample in tqdm(samples, "Asking for what is absent", unit="photo"):
        scene = pipeline.encode(sample.path)
        found += [scene.segment([name]).found for name in sample.absent() if name in names]
    return found


def click(mask: Region, truth: Region) -> list[Point]:
    """The point farthest within the largest connected error, if there is an error."""
    errors = []
    for wanted, error in ((True, truth & ~mask), (False, mask & ~truth)):
        if error.any():
            numbers, _ = ndimage.label(error)
            errors.append((wanted, numbers == np.bincount(numbers[error]).argmax()))
    if not errors:
        return []
    wanted, largest = max(errors, key=lambda pair: np.count_nonzero(pair[1]))
    x, y, _ = deepest(largest)
    return [(x, y, wanted)]


def worst(pipeline: Pipeline, answers: Sequence[Answer]) -> list[Cell]:
    """The best guess for each of the lowest Names pairs."""
    cells = []
    lowest = sorted((a for a in answers if a.figure == "names"), key=lambda a: a.iou)
    for sample, _, name, found, overlap, _ in lowest[:CELLS]:
        guess = pipeline.segment(sample.path, [name], threshold=0).mask > 0.5
        caption = f"{name}: {f'{overlap:.2f}' if found else 'not found'}"
        cells.append(Cell.of(sample.path, guess, sample.regions[name]() > 127, caption))
    return cells


def summarise(answers: Sequence[Answer]) -> dict[str, Figure]:
    """The figures for which there were questions."""
    by: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        by[answer.figure].append(answer)
    names, small, kinds, absent = (by.pop(k, []) for k in ("names", "small", "kinds", "absent"))
    alike = defaultdict(list)
    for answer in by.pop("look-alike", []):
        alike[answer.sample].append(answer.found)
    columns: dict[str, Sequence[float]] = {
        "Names": [a.iou for a in names],
        "Names, person": [a.iou for a in names if a.name == "person"],
        "Names, all but person": [a.iou for a in names if a.name != "person"],
        "Names, label map alone": [a.iou for a in by.pop("unsteered", [])],
        "Names, after one click": [a.iou for a in by.pop("clicked", [])],
        "Small objects": [a.iou for a in small],
        "Kinds": [a.iou for a in kinds],
        "Kinds, animal": [a.iou for a in kinds if a.name == "animal"],
        "Present but not found": [not a.found for a in names],
        "Absent but found": [a.found for a in absent],
        "Look-alike found": [fmean(found) for found in alike.values()],
        "Second looks, names": [a.looked_again for a in names],
        "Second looks, small objects": [a.looked_again for a in small],
        "Second looks, absent": [a.looked_again for a in absent],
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
