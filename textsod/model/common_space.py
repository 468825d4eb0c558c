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

RANKS = [0, 4, 19]  # A label's cosine is measured from those of the nouns at these ranks.
CLUES = len(RANKS) + 4  # What `compare` returns for one embedding and one label.
PIXEL_CLUES = 3 * CLUES + 5
REGION_CLUES = 2 * CLUES


class Rivals(NamedTuple):
    """How the V reference nouns fit each of R embeddings."""

    ranked: Tensor  # (B, R, len(RANKS)) cosines
    belief: Tensor  # (B, R, V), summing to 1


class Space(NamedTuple):
    """A batch of photos in the common space, before any label is known."""

    aligned: Aligned
    pixels: Tensor  # (B, N, D), from the DPT head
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
        directions = normalize(self.nouns - self.centre, dim=-1)
        self.register_buffer("directions", directions, persistent=False)

    @torch.no_grad()
    def rivals(self, embeddings: Tensor) -> Rivals:
        """Rank the reference nouns for (B, R, D) embeddings."""
        cosines = embeddings @ self.nouns.T
        ranked = cosines.topk(RANKS[-1] + 1).values[..., RANKS]
        return Rivals(ranked, cosines.mul_(self.config.noun_temperature).softmax(-1))

    def place(self, aligned: Aligned, pixels: Tensor) -> Space:
        """The work that all labels share."""
        patches = resample(pixels.detach(), aligned.dense.shape[1])
        rivals = map(self.rivals, (aligned.dense, patches, aligned.whole[:, None]))
        return Space(aligned, pixels, *rivals)

    def words(self, text: Tensor) -> Words:
        """Relate (B, L, D) labels to the nouns, so that "pooch" doesn't lose to "dog"."""
        likeness = normalize(text - self.centre, dim=-1) @ self.directions.T
        return Words(text, likeness, (self.config.kin_temperature * likeness).softmax(-1))

    def pixel_clues(self, space: Space, words: Words) -> Tensor:
        """(B, L, N, PIXEL_CLUES)."""
        frozen = compare(space.aligned.dense, space.frozen_rivals, words, space.pixels.shape[1])
        trained = compare(space.pixels, space.pixel_rivals, words, space.pixels.shape[1])
        whole = compare(space.aligned.whole[:, None], space.whole_rivals, words, 1)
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
        coarse = resample(weights.mT, space.aligned.dense.shape[1]).mT
        pooled = torch.stack([coarse @ space.aligned.dense, weights @ space.pixels], 2)
        pooled = normalize(pooled, dim=-1).flatten(0, 1)  # (B × L, 2, D)
        singly = Words(*(part.flatten(0, 1)[:, None] for part in words))
        return compare(pooled, self.rivals(pooled), singly, 2).view(*weights.shape[:2], -1)


def compare(embeddings: Tensor, rivals: Rivals, words: Words, count: int) -> Tensor:
    """(B, L, count, CLUES). Embeddings and rivals on a coarser grid are resampled to `count`."""
    cosine = resample(embeddings @ words.text.mT, count).mT[..., None]
    margins = cosine - resample(rivals.ranked, count)[:, None]
    by_noun = rivals.belief @ torch.cat([words.kin, words.likeness], 1).mT
    kin, likeness = resample(by_noun, count).mT.chunk(2, 1)
    best = words.likeness.amax(-1, keepdim=True).clamp_min(0.1)
    return torch.cat([cosine, margins, torch.stack([kin.log(), likeness, likeness / best], -1)], -1)
