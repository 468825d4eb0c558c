"""A cached photo with its masks, and what its labels do and don't say about each name."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize

from textsod.datasets import Mask, Sample
from textsod.training.text.vocabulary import Concept

MIN_AREA = 0.004  # About two patches. Anything smaller is asked for neither as present nor absent.
UBIQUITOUS = 0.2  # A name in more photos than this ("person") may well be in an unsearched one.


class Lexicon:
    """The vocabulary as tensors: C concepts, with an embedding for each of their phrases."""

    def __init__(
        self,
        concepts: Mapping[str, Concept],
        embeddings: Mapping[str, Tensor],
        kinds: Sequence[str] = (),
    ) -> None:
        self.index = {name: i for i, name in enumerate(concepts)}
        self.kinds = self.mask(kinds)
        self.phrases = [torch.stack([embeddings[p] for p in c.phrases]) for c in concepts.values()]
        self.names = torch.stack([phrases[0] for phrases in self.phrases])  # (C, D)
        self.centre = self.names.mean(0)
        directions = normalize(self.names - self.centre, dim=-1)
        self.likeness = directions @ directions.T
        self.is_a = torch.tensor(
            [[a.is_a(b) for b in concepts.values()] for a in concepts.values()]
        )

    def say(self, concept: int, rng: random.Random) -> Tensor:
        """One way of saying a concept, at times blurred, as a phrase that is half understood."""
        phrases = self.phrases[concept]
        text = phrases[0 if rng.random() < 0.4 else rng.randrange(len(phrases))]
        if rng.random() < 0.3:
            one, other = (rng.choice(self.phrases)[-1] for _ in range(2))
            text = text.lerp(self.centre, 0.3 * rng.random()) + 0.35 * rng.random() * (one - other)
        return normalize(text, dim=0)

    def mask(self, names: Sequence[str]) -> Tensor:
        """(C,) booleans."""
        chosen = torch.zeros(len(self.index), dtype=torch.bool)
        chosen[[self.index[name] for name in names if name in self.index]] = True
        return chosen


class Example:
    """One photo's features, masks, and what can be said of each concept in it."""

    def __init__(self, sample: Sample, file: Path, lexicon: Lexicon, doubtful: Tensor) -> None:
        self.sample, self.file, self.lexicon = sample, file, lexicon
        self.names = [name for name in sample.regions if name in lexicon.index]
        self.own = [lexicon.index[name] for name in self.names]
        self.searched = lexicon.mask(list(sample.searched))
        # (regions, C): what each region is. Where a name was searched for, its labels are final.
        self.covers = lexicon.is_a[self.own] & ~self.searched
        self.covers[range(len(self.own)), self.own] = True
        narrower = lexicon.is_a[:, self.own].T & ~self.searched  # A dog may be a beagle.
        self.excludes = ~self.covers & ~narrower & (self.searched | ~doubtful)
        # With a chair that has no mask, "furniture" has none either, and "rocker" may be there.
        unsure = lexicon.mask(sample.unsure)
        related = (lexicon.is_a[unsure] | lexicon.is_a[:, unsure].T).any(0)
        related |= len(self.names) < len(sample.regions)  # A name that was left out may be any.
        self.unknown = unsure | (related & ~self.searched)
        trusted = self.searched | (bool(self.own) and not sample.parts)
        self.absent = self.excludes.all(0) & trusted & ~self.unknown

    @property
    def lone(self) -> bool:
        """Whether it is a photo of one named thing, in which nothing else was looked for."""
        names = {*self.sample.regions, *self.sample.searched}
        return len(self.own) == len(names) == 1 and not self.sample.parts

    def _read(self, masks: Sequence[Mask]) -> Tensor:
        stored = load_file(self.file)
        (height, width), side = stored["shape"].tolist(), stored["rgb"].shape[-1]
        small = torch.zeros(len(masks), side, side, dtype=torch.uint8)
        for index, mask in enumerate(masks):
            small[index] = self.sample.shrunk(mask, (height, width), side)
        return small

    @cached_property
    def regions(self) -> Tensor:
        """(regions, S, S) uint8, at the size of SFE's output."""
        return self._read([self.sample.regions[name] for name in self.names])

    @cached_property
    def saliency(self) -> Tensor:
        """(1, S, S) uint8, or (0, S, S) if the photo has no saliency mask."""
        return self._read([self.sample.saliency] if self.sample.saliency else [])

    def target(self, concept: int) -> Tensor:
        """(S, S) in [0, 1]."""
        return (self.regions[self.covers[:, concept]].sum(0) / 255).clamp_max(1)

    @cached_property
    def areas(self) -> Tensor:
        """(C,): the share of the photo that each concept covers, or 0 if that is unknown."""
        return self.regions.float().mean((1, 2)) / 255 @ self.covers.float() * ~self.unknown


def make_examples(
    samples: Sequence[Sample], files: Mapping[Sample, Path], lexicon: Lexicon
) -> list[Example]:
    """Join samples to their features."""
    searched = [sample for sample in samples if sample.searched and not sample.parts]
    counts = Counter(name for sample in searched for name in sample.regions)
    common = [name for name, count in counts.items() if count > UBIQUITOUS * len(searched)]
    parts = {name for sample in samples if sample.parts for name in sample.regions}
    doubtful = lexicon.mask([*common, *parts])
    return [Example(sample, files[sample], lexicon, doubtful) for sample in samples]


def taught_phrases(examples: Sequence[Example], least: int) -> Tensor:
    """(T, D): every phrase of the concepts that at least so many of these show."""
    lexicon = examples[0].lexicon
    counts = torch.stack([example.covers.any(0) for example in set(examples)]).sum(0)
    kept = [own for own, count in zip(lexicon.phrases, counts, strict=True) if count >= least]
    return torch.cat([lexicon.names[:0], *kept])
