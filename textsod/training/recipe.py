"""A training run as data. docs/training.md describes each key."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from psod_core.config import PSODConfig
from psod_core.edges.network import EdgeConfig
from psod_core.errors import InputError
from psod_core.hub import Pretrained
from psod_core.precision import Precision
from psod_core.records import parse
from textsod.config import ModelConfig


@dataclass(frozen=True)
class Source:
    """One data set."""

    path: Path
    prompt: str | None = None
    per_name: int | None = None  # Keep at most this many photos with the same names.
    repeat: int = 1
    close_ups: int = 0  # Add this many crops around small objects.
    photos: int | None = None  # Keep at most this many.
    parts: bool = False  # Its names are of parts or stuff, which other sets show and don't label.
    merge: dict[str, list[str]] = field(default_factory=dict)  # Names that become one, by that one.
    drop: list[str] = field(default_factory=list)  # Names that aren't used.


@dataclass(frozen=True)
class Wording:
    """How names relate, and other ways to say them. A sense is "lemma.number" in WordNet."""

    wordnet: Path | None = None
    senses: dict[str, list[str]] = field(default_factory=dict)
    kinds: dict[str, list[str]] = field(default_factory=dict)
    saliency_only: list[str] = field(default_factory=list)
    paraphrases: Path | None = None
    held_out: Path | None = None
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Joint:
    """How PSOD and MQP learn together. checkpoints/paper.toml has the paper's values."""

    optimiser: Literal["muon", "paper"] = "muon"
    backbone: Pretrained | Literal["random"] | None = None  # DaViT's starting weights.
    alternative: float = 0.6  # The weight of each true mask after the first.
    idle: float = 0.1  # The weight of a token that no true mask chose.
    leaning: float = 0.3  # The share of the steps in which tokens lean to a side, to tell apart.
    rated: int = 1  # Rated masks for each photo in a batch.
    grade_own: bool = True  # Whether MQP also learns from the network's own masks.
    prompts: bool = True  # Whether the decoder learns maps, boxes and clicks.


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a checkpoint."""

    data: list[Source] = field(default_factory=list)
    part: Literal["text", "psod", "edges"] = "text"
    init: str | None = None
    base: str | None = None  # The checkpoint that the other parts come from.
    model: ModelConfig | None = None
    psod: PSODConfig | None = None
    edges: EdgeConfig | None = None
    joint: Joint = field(default_factory=Joint)
    nouns: Path | None = None
    wording: Wording = field(default_factory=Wording)
    precision: Precision = "auto"
    seed: int = 0
    steps: int | None = None
    epochs: int | None = None
    batch: int = 8
    labels: int = 6
    learning_rate: float | None = None
    validation: float = 0.08
    validate_every: int | None = None
    absent_found: float = 0.015
    look_alike_found: float = 0.17

    def __post_init__(self) -> None:
        amounts = [self.steps, self.epochs, self.batch, self.learning_rate, self.validate_every]
        amounts.append(self.labels - 1)
        if any(n is not None and n <= 0 for n in amounts) or not 0 < self.validation < 1:
            raise InputError(
                "steps, epochs, batch, learning_rate and validate_every must be above 0, "
                "labels above 1, and validation between 0 and 1"
            )
        if self.init and (self.model or self.psod or self.edges or self.nouns):
            raise InputError("`init` brings its own model and nouns: remove those, or `init`")
        tables = {
            "text": self.model,
            "psod": self.psod or self.joint != Joint(),
            "edges": self.edges,
        }
        if any(table for part, table in tables.items() if part != self.part):
            raise InputError(
                '[psod] and [joint] need part = "psod", [edges] part = "edges", '
                'and [model] part = "text"'
            )

    @property
    def other(self) -> str:
        """The checkpoint that supplies the parts that aren't trained."""
        return self.base or self.init or "default"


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
            paraphrases=wording.paraphrases and here / wording.paraphrases,
            held_out=wording.held_out and here / wording.held_out,
        ),
    )
