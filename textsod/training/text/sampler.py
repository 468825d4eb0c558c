"""Examples to batches: which labels to ask of each photo, and the right answers."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from textsod.model.aligned_encoder import Aligned
from textsod.model.sfe import SCALE
from textsod.training.cache import load_features
from textsod.training.task import in_epochs
from textsod.training.text.examples import MIN_AREA, Example
from textsod.training.text.views import View


class Batch(NamedTuple):
    """B photos with L labels each, on a grid of N patches and at SFE's size S."""

    guide: Tensor  # (B, N, channels)
    layers: Tensor  # The three parts of `Aligned`.
    dense: Tensor
    whole: Tensor
    rgb: Tensor  # (B, 3, S, S)
    text: Tensor  # (B, L, D)
    masks: Tensor  # (B, 1 + L, S, S): saliency, then the labels
    known: Tensor  # (B, 1 + L): whether that mask is known and not empty
    absent: Tensor  # (B, L): whether the label is known not to be there
    sharp: Tensor  # (B,): whether its masks are good enough to learn edges from
    points: Tensor  # (B, P): patches that lie within a named region
    point_is: Tensor  # (B, P, C)
    point_is_not: Tensor  # (B, P, C)

    @property
    def aligned(self) -> Aligned:
        """The aligned encoder's features."""
        return Aligned(self.layers, self.dense, self.whole)


class Sampler:
    """Draws each step's batch from the seed and the step alone, so a run resumes exactly."""

    POINTS, JOINED = 48, 0.75

    def __init__(
        self, examples: Sequence[Example], nouns: Tensor, labels: int, seed: int, dtype: torch.dtype
    ) -> None:
        self.dtype = dtype  # Of the features.
        self.examples, self.nouns, self.labels, self.seed = examples, nouns, labels, seed
        self.lexicon, self.lone = examples[0].lexicon, [e for e in examples if e.lone]
        self.counts = sum((e.covers.any(0) for e in examples), torch.zeros(len(self.lexicon.index)))

    def batch(self, positions: range) -> Batch:
        """The photos at these places in the run's order."""
        drawn = in_epochs(self.examples, positions, self.seed)
        rows = [self._row(example, random.Random(seed)) for example, seed in drawn]
        return Batch(*map(torch.stack, zip(*rows, strict=True)))

    def _row(self, example: Example, rng: random.Random) -> tuple[Tensor, ...]:
        """One photo's share of each field of `Batch`."""
        features, stranger = load_features(example.file, self.dtype), self._stranger(example, rng)
        elsewhere = stranger.absent if stranger else torch.ones_like(example.absent)
        present, absent = self._labels(example, elsewhere, features["whole"], rng)
        text = [self.lexicon.say(concept, rng) for concept in present + absent]
        # A small vocabulary runs out of absent names. A random noun is nearly always absent, too.
        fit = self.nouns @ features["whole"]
        unlikely = (fit < fit.quantile(0.95)).nonzero()[:, 0].tolist()
        text += [self.nouns[rng.choice(unlikely)] for _ in range(self.labels - len(text))]

        masks = torch.zeros(1 + self.labels, *features["rgb"].shape[1:])
        for slot, concept in enumerate(present, 1):
            masks[slot] = example.target(concept)
        if not stranger:
            masks[: len(example.saliency)] = example.saliency / 255
        view = View(features, torch.cat([masks, example.regions / 255]))
        if stranger:
            layout = rng.uniform(0.35, 0.65), rng.choice([-1, -1, -2]), rng.random() < 0.5
            view = view.beside(load_features(stranger.file, self.dtype), *layout)
        if rng.random() < 0.5:
            view = view.mirrored()
        masks, regions = view.masks.tensor_split([len(masks)])
        return (
            *(view.features[name] for name in ("guide", "layers", "dense", "whole", "rgb")),
            torch.stack(text),
            masks,
            masks.flatten(1).amax(1) > 0,
            torch.arange(self.labels) >= len(present),
            torch.tensor(not (example.sample.parts or stranger)),
            *self._points(example, regions, rng),
        )

    def _stranger(self, example: Example, rng: random.Random) -> Example | None:
        """Mostly, for a photo of one named thing, one of another to put beside it.

        Alone, such photos teach that whatever stands out belongs in the mask.
        """
        if not example.lone or rng.random() > self.JOINED:
            return None
        others = (rng.choice(self.lone) for _ in range(8))
        return next((other for other in others if other.absent[example.own].all()), None)

    def _labels(
        self, example: Example, allowed: Tensor, whole: Tensor, rng: random.Random
    ) -> tuple[list[int], list[int]]:
        """Concepts that are there, then ones that aren't, a good share of them look-alikes."""
        own = self.lexicon.mask(example.names)
        weights = example.areas.sqrt() * (example.areas >= MIN_AREA) * allowed
        weights *= torch.where(own, 1, torch.where(self.lexicon.kinds, 0.5, 0.25))
        most = min(self.labels - 2, int((own & (weights > 0)).sum()) + (rng.random() < 0.45))
        present = _draw(weights, max(most, 1), rng)

        # Absent names come about as often as present ones, so a word alone gives nothing away.
        weights = example.absent * allowed * self.counts.sqrt()
        hard = weights
        if example.searched.any():  # In a scene, a tempting name that nobody looked for is there.
            weights, hard = (
                weights * torch.where(example.searched, 1, 0.15),
                hard * example.searched,
            )
        fit = self.lexicon.names @ whole
        tempting = ((fit - fit.mean()) / fit.std(correction=0).clamp_min(1e-6)).exp()
        absent: list[int] = []
        for _ in range(self.labels - len(present)):
            alike = (8 * self.lexicon.likeness[rng.choice(present)]).exp() if present else tempting
            odds = rng.choice([weights, hard * tempting, hard * alike, hard * alike]).clone()
            odds[absent] = 0
            absent += _draw(odds, 1, rng)
        return present, absent

    def _points(self, example: Example, regions: Tensor, rng: random.Random) -> list[Tensor]:
        """Patches for the DPT head's own loss. Small regions get more than their share."""
        nothing = torch.zeros(self.POINTS, len(self.lexicon.index), dtype=torch.bool)
        inside = avg_pool2d(regions[:, None], SCALE).flatten(1) > 0.6  # (regions, N)
        if not inside.any():
            return [torch.zeros(self.POINTS, dtype=torch.long), nothing, nothing]
        # A point goes by its smallest region, but a pizza on a table is of the table too.
        sizes = inside.sum(1, keepdim=True).float()
        size, owner = torch.where(inside, sizes, torch.inf).min(0)
        weights = size.pow(-0.6) * self.counts[example.own][owner].pow(-0.2)
        points = torch.tensor(rng.choices(range(len(size)), weights.tolist(), k=self.POINTS))
        true = (inside[:, points].T.float() @ example.covers.float()).bool()
        return [points, true, example.excludes[owner[points]] & ~true]


def _draw(weights: Tensor, count: int, rng: random.Random) -> list[int]:
    """Up to `count` different indices, in proportion to their weights."""
    count = min(count, int((weights > 0).sum()))
    generator = torch.Generator().manual_seed(rng.getrandbits(62))
    return torch.multinomial(weights, count, generator=generator).tolist() if count else []
