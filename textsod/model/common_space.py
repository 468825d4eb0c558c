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
PIXEL_CLUES = 3 * CLUES + 5
REGION_CLUES = 2 * CLUES
# The DPT head helps the words that it was trained on most. So that the mixer doesn't count on
# that, this share of the labels in training get little of its help, as other words will.
UNSEEN = 0.35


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
    learnt: Tensor  # (B, L, 1): the share of the DPT head's residual that it gets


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
        directions = normalize(self.nouns - self.centre, dim=-1)
        self.register_buffer("directions", directions, persistent=False)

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
        likeness = normalize(text - self.centre, dim=-1) @ self.directions.T
        learnt = torch.ones_like(text[..., :1])
        if self.training:
            learnt = torch.where(torch.rand_like(learnt) < UNSEEN, torch.rand_like(learnt) / 2, 1)
        return Words(text, likeness, (self.config.kin_temperature * likeness).softmax(-1), learnt)

    def pixel_clues(self, space: Space, words: Words) -> Tensor:
        """(B, L, N, PIXEL_CLUES)."""
        aligned, cosines = space.aligned, space.pixels.cosines(words.text)
        plain = resample(aligned.dense @ words.text.mT, cosines.shape[1])
        cosines = plain + words.learnt.mT * (cosines - plain)
        frozen = compare(plain, space.frozen_rivals, words)
        trained = compare(cosines, space.pixel_rivals, words)
        whole = compare(aligned.whole[:, None] @ words.text.mT, space.whole_rivals, words)
        cosines = torch.cat([frozen[..., :1], trained[..., :1]], -1)
        familiar = words.likeness.amax(-1)[..., None, None]
        constant = torch.cat([whole, familiar], -1).expand(-1, -1, frozen.shape[2], -1)
        relative = [
            cosines - cosines.amax(2, keepdim=True),
            cosines - cosines.mean(2, keepdim=True),
        ]
        return torch.cat([frozen, trained, constant, *relative], -1)

    def region_clues(self, space: Space, words: Words, weights: Tensor) -> Tensor:
        """(B, L, REGION_CLUES), for each label's own region, given as (B, L, N) weights."""
        plain, trained = space.pixels.pooled(weights)
        pooled = torch.stack([plain, plain + words.learnt * (trained - plain)], 2)
        pooled = normalize(pooled, dim=-1).flatten(0, 1)  # (B × L, 2, D)
        singly = Words(*(part.flatten(0, 1)[:, None] for part in words))
        clues = compare(pooled @ singly.text.mT, self.rivals(pooled), singly)
        return clues.view(*weights.shape[:2], -1)


def compare(cosines: Tensor, rivals: Rivals, words: Words) -> Tensor:
    """(B, R, L) cosines to (B, L, R, CLUES). Rivals on a coarser grid are resampled."""
    cosine, count = cosines.mT[..., None], cosines.shape[1]
    margins = cosine - resample(rivals.ranked, count)[:, None]
    by_noun = rivals.belief @ torch.cat([words.kin, words.likeness], 1).mT
    kin, likeness = resample(by_noun, count).mT.chunk(2, 1)
    best = words.likeness.amax(-1, keepdim=True).clamp_min(0.1)
    return torch.cat([cosine, margins, torch.stack([kin.log(), likeness, likeness / best], -1)], -1)
