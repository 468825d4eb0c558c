"""Extra views of a data set: crops in which its small, rare objects are large.

Scenes show most kinds of thing at a few patches, while users mostly bring close-ups.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textsod.datasets import Sample
from textsod.training.turns import in_turns

SMALL = (0.001, 0.05)  # The shares of a photo between which an object gains from a closer look.
AREA = (0.05, 0.2)  # The share of the crop that it is meant to cover.
SIDE = (0.33, 0.75)  # The crop's side, as a share of the photo's. Any less would be a blur.


def close_ups(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Up to `count` cropped samples, spread evenly over the names."""
    if not count:
        return []
    rng = random.Random(seed)
    pairs = [(sample, name) for sample in samples for name in sample.regions]
    rng.shuffle(pairs)
    views: list[Sample] = []
    for sample, name in in_turns(pairs, lambda pair: pair[1]):
        mask = sample.regions[name]() > 127
        if len(views) == count:
            break
        if not SMALL[0] <= mask.mean() <= SMALL[1]:
            continue
        side = float(np.clip((mask.mean() / rng.uniform(*AREA)) ** 0.5, *SIDE))
        inside = np.argwhere(mask) / mask.shape
        top, left = (
            round(float(np.clip(at - side * rng.uniform(0.3, 0.7), 0, 1 - side)), 3)
            for at in inside[rng.randrange(len(inside))]
        )
        views.append(replace(sample, crop=(top, left, round(side, 3))))
    return views
