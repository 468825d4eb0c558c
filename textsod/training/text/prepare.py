"""A recipe to what the training loop starts from: a model, and cached examples in two splits."""

from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.store import SHIPPED
from textsod.checkpoint import NOUNS, TextModel
from textsod.config import ModelConfig
from textsod.encoders import ImageEncoders
from textsod.model.common_space import RANKS
from textsod.model.network import TextHead
from textsod.prompts import tidy
from textsod.training.cache import FeatureCache
from textsod.training.recipe import Recipe
from textsod.training.split import Split
from textsod.training.text.examples import Example, Lexicon, make_examples
from textsod.training.text.vocabulary import build_vocabulary


@dataclass(frozen=True)
class Prepared:
    """The model as it is before the first step, and the examples."""

    start: TextModel
    training: list[Example]
    validation: list[Example]


def prepare(recipe: Recipe, split: Split, cache_folder: Path, device: torch.device) -> Prepared:
    """Encode whatever the cache lacks."""
    init = TextModel.load(recipe.init) if recipe.init else None
    config = init.config if init else recipe.model or ModelConfig()
    samples = list(dict.fromkeys(split.training + split.validation))
    names = {name: "" for sample in samples for name in [*sample.regions, *sample.searched]}
    names |= {name: kind for sample in samples for name, kind in sample.searched.items() if kind}
    vocabulary = build_vocabulary(names, recipe.wording)
    if not vocabulary:
        raise InputError(
            "the masks have no names: give --prompt, put the photos in named groups, "
            "or train --part psod, which needs none"
        )
    nouns = init.nouns if init else _read_nouns(recipe.nouns or SHIPPED / "default" / NOUNS)

    cache = FeatureCache(cache_folder, ImageEncoders(config, device, recipe.precision))
    phrases = sorted({phrase for concept in vocabulary.values() for phrase in concept.phrases})
    embeddings = dict(zip(phrases, cache.phrases(phrases), strict=True))
    lexicon = Lexicon(vocabulary, embeddings, list(recipe.wording.kinds))
    examples = {e.sample: e for e in make_examples(samples, cache.photos(samples), lexicon)}
    for example in tqdm(examples.values(), "Reading masks", unit="photo"):
        _ = example.regions, example.saliency  # A bad mask stops the run now, not an hour in.

    torch.manual_seed(recipe.seed)
    return Prepared(
        init or TextModel(config, TextHead(config, cache.phrases(nouns)), nouns),
        [examples[sample] for sample in split.training],
        [examples[sample] for sample in split.validation],
    )


def _read_nouns(path: Path) -> list[str]:
    lines = map(tidy, path.read_text(encoding="utf-8-sig").splitlines())
    nouns = list(dict.fromkeys(filter(None, lines)))
    if len(nouns) <= RANKS[-1]:
        raise InputError(f"{path} needs more than {RANKS[-1]} nouns, one on each line")
    return nouns
