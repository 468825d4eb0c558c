"""A training run as data. docs/training.md describes each key."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from psod_core.errors import InputError
from psod_core.precision import Precision
from textsod.config import ModelConfig, parse


@dataclass(frozen=True)
class Source:
    """One data set."""

    path: Path
    prompt: str | None = None
    per_name: int | None = None  # Keep at most this many photos with the same names.
    repeat: int = 1
    close_ups: int = 0  # Add this many crops around small objects.


@dataclass(frozen=True)
class Wording:
    """How names relate, and other ways to say them. A sense is "lemma.number" in WordNet."""

    wordnet: Path | None = None
    senses: dict[str, list[str]] = field(default_factory=dict)
    kinds: dict[str, list[str]] = field(default_factory=dict)
    saliency_only: list[str] = field(default_factory=list)
    held_out: Path | None = None


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a checkpoint."""

    data: list[Source] = field(default_factory=list)
    init: str | None = None
    model: ModelConfig | None = None
    nouns: Path | None = None
    wording: Wording = field(default_factory=Wording)
    precision: Precision = "auto"
    seed: int = 0
    steps: int | None = None
    batch: int = 8
    labels: int = 6
    learning_rate: float | None = None
    validation: float = 0.08
    validate_every: int = 250
    absent_found: float = 0.015
    look_alike_found: float = 0.17

    def __post_init__(self) -> None:
        amounts = [self.steps, self.batch, self.learning_rate, self.validate_every, self.labels - 1]
        if any(n is not None and n <= 0 for n in amounts) or not 0 < self.validation < 1:
            raise InputError(
                "steps, batch, learning_rate and validate_every must be above 0, "
                "labels above 1, and validation between 0 and 1"
            )
        if self.init and (self.model or self.nouns):
            raise InputError("`init` brings its own model and nouns: remove those, or `init`")


def read_recipe(path: Path, root: Path | None = None) -> Recipe:
    """Parse a TOML file. Its paths start from its own folder, or for data from `root`."""
    try:
        recipe = parse(Recipe, tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} isn't UTF-8 TOML: {error}") from error
    here, wording = path.parent, recipe.wording
    return replace(
        recipe,
        data=[replace(source, path=(root or here) / source.path) for source in recipe.data],
        nouns=recipe.nouns and here / recipe.nouns,
        wording=replace(
            wording,
            wordnet=wording.wordnet and here / wording.wordnet,
            held_out=wording.held_out and here / wording.held_out,
        ),
    )
