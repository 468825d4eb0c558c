"""How well MQP ranks masks: pairs of different levels, and its choice among the tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from psod_core.candidate import Candidate
from psod_core.images import to_bytes
from psod_core.prompts import Prompt
from psod_core.records import digest
from textsod.datasets import Sample
from textsod.evaluation.metrics import s_measure, stretch
from textsod.pipeline import Pipeline
from textsod.training.stand_ins.damage import LEFT_OUT, TRAINED, damage, level, small_plane

SEVERITIES = (0.375, 1.0)  # Levels 2 and 1, which spoil 21% and 45% of a mask's area.
Rated = list[tuple[NDArray[Any], float]]


def _sets(sample: Sample) -> Iterator[tuple[str, Rated]]:
    """The photo's own rated masks, or else its true mask with each kind of damage."""
    if sample.rated:
        yield "rated masks", [(mask(), grade) for mask, grade in sample.rated]
    elif sample.saliency and (truth := small_plane(sample.saliency())).mean() > 0.004:
        rng = np.random.default_rng(int(digest(sample.path.stem)[:8], 16))
        for kind in [*LEFT_OUT, *TRAINED]:
            spoilt = [(damage(truth, kind, s, rng).clip(0, 1), level(s)) for s in SEVERITIES]
            yield f"{kind} (left out)" if kind in LEFT_OUT else kind, [(truth, 4), *spoilt]


def pair_accuracy(pipeline: Pipeline, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """By kind of damage: for each pair of masks, whether the better one scores higher."""
    right: dict[str, list[float]] = defaultdict(list)
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        scene = pipeline.encode(sample.path)
        for kind, rated in _sets(sample):
            masks, levels = zip(*rated, strict=True)
            pairs = combinations(zip(scene.score_masks(masks), levels, strict=True), 2)
            right[kind] += [float((p - q) * (a - b) > 0) for (p, a), (q, b) in pairs if a != b]
    return right


def choice(pipeline: Pipeline, samples: Sequence[Sample]) -> dict[str, list[float]]:
    """Each photo's S-measure for the mask that MQP picks, and for each output token's."""
    columns = defaultdict(list)
    for sample in tqdm(samples, "Evaluating", unit="photo"):
        if not sample.saliency:
            continue
        scene, truth = pipeline.encode(sample.path), sample.saliency() > 128
        psod, shape = scene.psod, (truth.shape[0], truth.shape[1])
        result = scene.segment()
        rough = result.candidates[0].unrefined(shape) if result.found else result.mask
        masks = {"MQP's choice": result.mask, "MQP's choice, unrefined": rough}
        for number, logits in enumerate(psod.clean(psod.decode(Prompt()), Prompt())):
            masks[f"token {number}, unrefined"] = Candidate(logits, psod.photo, None, 0).unrefined(
                shape
            )
        for name, mask in masks.items():
            columns[name].append(s_measure(stretch(to_bytes(mask)), truth))
    return columns
