"""The PSOD paper's AP, AR and F1 (section IV-D), for photos with several right answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import check_fit, to_bytes
from textsod.datasets import Sample
from textsod.evaluation.metrics import Floats, Region, mean_f, s_measure, stretch
from textsod.pipeline import Pipeline
from textsod.training.stand_ins.alternatives import prominent_instances

THRESHOLDS = [step / 10 for step in range(10)]


class Matches(NamedTuple):
    """One photo's K candidates, best first."""

    fits: Floats  # (K, J): the mean of mean F and S, with each true mask
    qualities: Floats  # (K,)


def true_masks(sample: Sample) -> list[Region]:
    """The listed ones. For COCO, two or three prominent instances and their union."""
    if sample.saliency:
        return [mask() > 128 for mask in (sample.saliency, *sample.alternatives)]
    singles = [mask > 128 for _, mask in prominent_instances(sample)]
    return [*singles, np.logical_or.reduce(singles)] if singles else []


def match_all(pipeline: Pipeline, samples: Sequence[Sample]) -> Iterator[Matches]:
    """With no text and no quality threshold."""
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        if truths := true_masks(sample):
            result = pipeline.segment(sample.path, min_quality=0)
            fits = np.zeros((len(result.candidates), len(truths)))
            for column, truth in enumerate(truths):
                check_fit(truth, (result.mask.shape[0], result.mask.shape[1]), sample.path)
                for row, candidate in enumerate(result.candidates):
                    mask = candidate.mask
                    guess = stretch(to_bytes(mask))
                    fits[row, column] = (mean_f(guess, truth) + s_measure(guess, truth)) / 2
            yield Matches(fits, np.array([candidate.quality for candidate in result.candidates]))


def figures(photos: Sequence[Matches], min_quality: float) -> dict[str, float]:
    """For the best-scored mask, and every other that reaches `min_quality`."""
    if not photos:
        raise InputError("no photo has true masks, or two or three instances of 5% or more")
    precision, recall, count = np.zeros((3, len(photos)))
    for index, (fits, qualities) in enumerate(photos):
        if len(kept := fits[(qualities >= min_quality) | (np.arange(len(fits)) == 0)]):
            precision[index], recall[index] = kept.max(1).mean(), kept.max(0).mean()
            count[index] = len(kept)
    ap, ar = float(precision.mean()), float(recall.mean())
    return {"AP": ap, "AR": ar, "F1": 2 * ap * ar / (ap + ar or 1), "masks": float(count.mean())}
