"""Labels' embeddings, cached so that the text encoder runs only for a new phrase."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.precision import Precision
from textsod.colours import COLOURS
from textsod.config import AlignedConfig
from textsod.model.text_encoder import TextEncoder
from textsod.prompts import tidy

REMEMBERED = 4096
# A word in any language is taken for an adjective if it is nearer one of these than any noun.
ADJECTIVES = "black white red blue green yellow brown grey big small old young striped fluffy"
SAME = 0.7  # A plural this like its singular means the same. "Glasses" and "glass" have .6.


class Phrases:
    """The checkpoint's reference nouns come ready encoded. Others are kept in memory only."""

    def __init__(
        self,
        config: AlignedConfig,
        nouns: Sequence[str],
        embeddings: Tensor,
        precision: Precision = "fp32",
    ) -> None:
        self.encoder, self.nouns = TextEncoder(config, precision), nouns
        self._embeddings = embeddings.cpu()
        self._rows = {noun: row for row, noun in enumerate(nouns)}
        self._remembered = lru_cache(REMEMBERED)(self._encode)

    def __contains__(self, phrase: object) -> bool:
        """Whether it is one of the reference nouns."""
        return phrase in self._rows

    def embed(self, label: str) -> Tensor:
        """(D,), of unit length."""
        phrase = tidy(label)
        return self._embeddings[self._rows[phrase]] if phrase in self else self._remembered(phrase)

    def _encode(self, phrase: str) -> Tensor:
        # One at a time, so that a phrase's embedding never depends on what came with it.
        embedding = self.encoder([phrase])[0].float()
        for singular in singulars(phrase):
            if singular in self and self._likeness(embedding, self.embed(singular)) >= SAME:
                return self.embed(singular)
        return embedding

    def describes(self, phrase: str) -> bool:
        """Whether it is one word that says what something is like, and names nothing."""
        if " " in phrase or any(name in self for name in (phrase, *singulars(phrase))):
            return False
        if phrase in COLOURS:
            return True
        adjectives, own = torch.stack([*map(self.embed, ADJECTIVES.split())]), self.embed(phrase)
        return self._likeness(own, adjectives) > self._likeness(own, self._embeddings)

    def likeness(self, phrase: str, others: Sequence[str]) -> float:
        """How like it is to the nearest of some others, up to 1."""
        return self._likeness(self.embed(phrase), torch.stack([*map(self.embed, others)]))

    def _likeness(self, one: Tensor, others: Tensor) -> float:
        """The highest cosine, once what all nouns share is taken away."""
        centre = self._embeddings.mean(0)
        return float((normalize(others - centre, dim=-1) @ normalize(one - centre, dim=0)).max())


def singulars(phrase: str) -> list[str]:
    """What a regular English plural may be the plural of."""
    endings = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "fe"), ("ves", "f"))
    return [phrase.removesuffix(old) + new for old, new in endings if phrase.endswith(old)]
