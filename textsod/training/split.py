"""A recipe's photos, split into those to train on and those to validate with."""

from collections import defaultdict
from dataclasses import replace
from functools import partial, reduce
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from psod_core.errors import InputError
from psod_core.records import digest
from textsod.datasets import Mask, Sample, read_dataset
from textsod.training.close_ups import close_ups
from textsod.training.recipe import Recipe, Source
from textsod.training.turns import numbered


class Split(NamedTuple):
    """A sample is in `training` as often as an epoch shows it."""

    training: list[Sample]
    validation: list[Sample]


def split_photos(recipe: Recipe) -> Split:
    """The split goes by file name, so that a photo is on one side in every data set and run."""
    sources = [(source, _read(source)) for source in recipe.data]
    samples = [sample for _, kept in sources for sample in kept]
    if len(samples) < 2:
        raise InputError("training needs at least two photos, since one is kept for validation")
    stems = sorted({sample.path.stem for sample in samples}, key=digest)
    count = sum(int(digest(stem)[:8], 16) >= (1 - recipe.validation) * 16**8 for stem in stems)
    # In a small set, chance may pick none or far too many.
    held = set(stems[-min(max(count, 1), ceil(1.5 * recipe.validation * len(stems))) :])
    validation = (
        [s for s in samples if s.path.stem in held] if len(held) < len(stems) else samples[-1:]
    )
    left_out = set(validation)
    sources = [(source, [s for s in kept if s not in left_out]) for source, kept in sources]
    training = [s for source, kept in sources for s in kept for _ in range(source.repeat)]
    for source, kept in sources:
        training += close_ups(kept, source.close_ups, recipe.seed)
    return Split(training, validation)


def _read(source: Source) -> list[Sample]:
    samples = sorted(read_dataset(source.path, source.prompt), key=lambda s: digest(s.path.stem))
    firsts = numbered(samples, lambda sample: tuple(sample.regions), source.per_name)
    pairs = [(sample, _renamed(sample, source)) for _, sample in firsts]
    kept = [new for old, new in pairs if new.regions or not old.regions]
    count = min(source.photos or len(kept), len(kept))
    # Evenly spread, since the photos to validate with are the last in this order.
    return [kept[index * len(kept) // count] for index in range(count)]


def _renamed(sample: Sample, source: Source) -> Sample:
    if not (source.merge or source.drop):
        return replace(sample, parts=source.parts)
    into = {old: new for new, olds in source.merge.items() for old in olds}
    masks: dict[str, list[Mask]] = defaultdict(list)
    instances: dict[str, list[Mask]] = defaultdict(list)
    for name, mask in sample.regions.items():
        if name not in source.drop:
            masks[into.get(name, name)].append(mask)
            instances[into.get(name, name)] += sample.instances.get(name, [])
    return replace(
        sample,
        regions={name: partial(_union, parts) for name, parts in masks.items()},
        searched={into.get(n, n): k for n, k in sample.searched.items() if n not in source.drop},
        instances=dict(instances) if sample.instances else {},
        unsure=[into.get(name, name) for name in sample.unsure],
        parts=source.parts,
    )


def _union(masks: list[Mask]) -> NDArray[np.uint8]:
    return reduce(np.maximum, (mask() for mask in masks))
