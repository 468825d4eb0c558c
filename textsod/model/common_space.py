"""The common space: inner products of pixels and text, and how they compare with everyday nouns.

A cosine alone can't tell present from absent, since every word is somewhat like every patch. It
can be set against the cosines of a fixed list of reference nouns. No weight belongs to a word.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from psod_core.layers import resample
from textsod.config import HeadConfig
from textsod.model.aligned_encoder import Aligned
from textsod.model.pixels import Pixels

RANKS = [0, 4, 19]  # A label's cosine is measured from those of the nouns at these ranks.
CLUES = len(RANKS) + 4  # What `compare` returns for one embedding and one label.
PIXEL_CLUES = CLUES + 2  # For each of the two embeddings of a pixel.
SHARED_CLUES = CLUES + 1  # Of the whole photo, and of the label alone.


class Rivals(NamedTuple):
    """How the V reference nouns fit each of R embeddings."""

    ranked: Tensor  # (B, R, len(RANKS)) cosines
    belief: Tensor  # (B, R, V), summing to 1


class Space(NamedTuple):
    """A batch of photos in the common space, before any label is known."""

    aligned: Aligned
    pixels: Pixels  # from the DPT head
    frozen_rivals: Rivals  # at the aligned encoder's n patches
    pixel_rivals: Rivals  # likewise
    whole_rivals: Rivals


class Words(NamedTuple):
    """A batch of L labels each."""

    text: Tensor  # (B, L, D)
    likeness: Tensor  # (B, L, V): to each reference noun
    kin: Tensor  # (B, L, V), summing to 1: the nouns that the label probably means


class CommonSpace(nn.Module):
    """Turns embeddings into clues that mean the same for every word."""

    nouns: Tensor  # (V, D)

    def __init__(self, nouns: Tensor, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("nouns", nouns.float(), persistent=False)
        self.centre: Tensor
        self.register_buffer("centre", self.nouns.mean(0), persistent=False)
        self.directions: Tensor
        self.register_buffer("directions", self.direction(self.nouns), persistent=False)

    def direction(self, text: Tensor) -> Tensor:
        """Unit vectors, less what all nouns share. Their inner product is a likeness."""
        return normalize(text - self.centre, dim=-1)

    @torch.no_grad()
    def rivals(self, embeddings: Tensor) -> Rivals:
        """Rank the reference nouns for (B, R, D) embeddings."""
        return self._ranked(embeddings @ self.nouns.T)

    def _ranked(self, cosines: Tensor) -> Rivals:
        ranked = cosines.topk(RANKS[-1] + 1).values[..., RANKS]
        return Rivals(ranked, (self.config.noun_temperature * cosines).softmax(-1))

    @torch.no_grad()
    def place(self, aligned: Aligned, pixels: Pixels) -> Space:
        """The work that all labels share."""
        frozen = aligned.dense @ self.nouns.T
        trained = self._ranked(pixels.coarse_cosines(frozen, self.nouns))
        whole = self.rivals(aligned.whole[:, None])
        return Space(aligned, pixels, self._ranked(frozen), trained, whole)

    def words(self, text: Tensor) -> Words:
        """Relate (B, L, D) labels to the nouns, so that "pooch" doesn't lose to "dog"."""
        likeness = self.direction(text) @ self.directions.T
        return Words(text, likeness, (self.config.kin_temperature * likeness).softmax(-1))

    def pixel_clues(self, space: Space, words: Words) -> tuple[Tensor, Tensor]:
        """(B, L, N, C) from the frozen pair alone, with the shared ones, and from the DPT head."""
        frozen, trained = space.pixels.cosines(words.text)
        whole = compare(space.aligned.whole[:, None] @ words.text.mT, space.whole_rivals, words)
        shared = torch.cat([whole, words.likeness.amax(-1)[..., None, None]], -1)
        own = _at_pixels(frozen, space.frozen_rivals, words)
        return (
            torch.cat([own, shared.expand(*own.shape[:3], -1)], -1),
            _at_pixels(trained, space.pixel_rivals, words),
        )

    def region_clues(self, space: Space, words: Words, weights: Tensor, trained: bool) -> Tensor:
        """For each label's own region, given as (B, L, N) weights: (B, L, CLUES) from the frozen
        pair, and if `trained` as many again from the DPT head.
        """
        pooled = torch.stack(space.pixels.pooled(weights)[: 1 + trained], 2)
        pooled = normalize(pooled, dim=-1).flatten(0, 1)
        singly = Words(*(part.flatten(0, 1)[:, None] for part in words))
        clues = compare(pooled @ singly.text.mT, self.rivals(pooled), singly)
        return clues.view(*weights.shape[:2], -1)


def _at_pixels(cosines: Tensor, rivals: Rivals, words: Words) -> Tensor:
    """`compare`, and each cosine less the highest and the mean in its photo."""
    clues = compare(cosines, rivals, words)
    own = clues[..., :1]
    return torch.cat([clues, own - own.amax(2, keepdim=True), own - own.mean(2, keepdim=True)], -1)


def compare(cosines: Tensor, rivals: Rivals, words: Words) -> Tensor:
    """(B, R, L) cosines to (B, L, R, CLUES). Rivals on a coarser grid are resampled."""
    cosine, count = cosines.mT[..., None], cosines.shape[1]
    margins = cosine - resample(rivals.ranked, count)[:, None]
    by_noun = rivals.belief @ torch.cat([words.kin, words.likeness], 1).mT
    kin, likeness = resample(by_noun, count).mT.chunk(2, 1)
    best = words.likeness.amax(-1, keepdim=True).clamp_min(0.1)
    return torch.cat([cosine, margins, torch.stack([kin.log(), likeness, likeness / best], -1)], -1)
