"""A recipe to what the training loop starts from: a model, and cached examples in two splits."""

from collections import Counter
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import torch
from tqdm import tqdm

from psod_core.errors import InputError
from textsod.checkpoint import NOUNS, SHIPPED, Checkpoint
from textsod.config import ModelConfig, digest
from textsod.datasets import Sample, read_dataset
from textsod.encoders import ImageEncoders
from textsod.model.common_space import RANKS
from textsod.model.network import TextHead
from textsod.prompts import tidy
from textsod.training.cache import FeatureCache
from textsod.training.close_ups import close_ups
from textsod.training.examples import Example, Lexicon, make_examples
from textsod.training.recipe import Recipe, Source
from textsod.training.vocabulary import build_vocabulary


@dataclass(frozen=True)
class Prepared:
    """The model as it is before the first step, and the examples."""

    start: Checkpoint
    training: list[Example]
    validation: list[Example]


def prepare(recipe: Recipe, cache_folder: Path, device: torch.device) -> Prepared:
    """Read the data, and encode whatever the cache lacks."""
    init = Checkpoint.load(recipe.init) if recipe.init else None
    config = init.config if init else recipe.model or ModelConfig()
    sources = [(source, _read(source)) for source in recipe.data]
    repeats = {sample: source.repeat for source, kept in sources for sample in kept}
    samples = list(repeats)
    # The split goes by file name, so that a photo found in two data sets stays on one side.
    stems = sorted({sample.path.stem for sample in samples}, key=digest)
    if len(samples) < 2:
        raise InputError("training needs at least two photos, since one is kept for validation")
    held = {stem for stem in stems if int(digest(stem)[:8], 16) >= (1 - recipe.validation) * 16**8}
    # In a small set, chance may pick none or far too many.
    held = set(stems[-min(max(len(held), 1), ceil(1.5 * recipe.validation * len(stems))) :])
    validation = (
        {s for s in samples if s.path.stem in held} if len(held) < len(stems) else {samples[-1]}
    )

    for source, kept in sources:
        trained_on = [sample for sample in kept if sample not in validation]
        samples += close_ups(trained_on, source.close_ups, recipe.seed)

    names = {name for sample in samples for name in [*sample.regions, *sample.searched]}
    vocabulary = build_vocabulary(names, recipe.wording)
    if not vocabulary:
        raise InputError(
            "the masks have no names: give --prompt, or put the photos in named groups"
        )
    nouns = init.nouns if init else _read_nouns(recipe.nouns or SHIPPED / "default" / NOUNS)

    cache = FeatureCache(cache_folder, ImageEncoders(config, device, recipe.precision))
    phrases = sorted({phrase for concept in vocabulary.values() for phrase in concept.phrases})
    lexicon = Lexicon(vocabulary, dict(zip(phrases, cache.phrases(phrases), strict=True)))
    examples = make_examples(samples, cache.photos(samples), lexicon)
    for example in tqdm(examples, "Reading masks", unit="photo"):
        _ = example.regions, example.saliency  # A bad mask stops the run now, not an hour in.

    torch.manual_seed(recipe.seed)
    return Prepared(
        init or Checkpoint(config, TextHead(config, cache.phrases(nouns)), nouns),
        [
            e
            for e in examples
            if e.sample not in validation
            for _ in range(repeats.get(e.sample, 1))
        ],
        [e for e in examples if e.sample in validation],
    )


def _read(source: Source) -> list[Sample]:
    seen: Counter[tuple[str, ...]] = Counter()
    kept = []
    for sample in sorted(
        read_dataset(source.path, source.prompt), key=lambda s: digest(s.path.stem)
    ):
        seen[tuple(sample.regions)] += 1
        if source.per_name is None or seen[tuple(sample.regions)] <= source.per_name:
            kept.append(sample)
    return kept


def _read_nouns(path: Path) -> list[str]:
    lines = map(tidy, path.read_text(encoding="utf-8-sig").splitlines())
    nouns = list(dict.fromkeys(filter(None, lines)))
    if len(nouns) <= RANKS[-1]:
        raise InputError(f"{path} needs more than {RANKS[-1]} nouns, one on each line")
    return nouns
