"""Labels' embeddings, cached so that the text encoder runs only for a new phrase."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from torch import Tensor

from textsod.config import AlignedConfig
from textsod.model.text_encoder import TextEncoder
from textsod.prompts import tidy

REMEMBERED = 4096


class Phrases:
    """The checkpoint's reference nouns come ready encoded. Others are kept in memory only."""

    def __init__(self, config: AlignedConfig, nouns: Sequence[str], embeddings: Tensor) -> None:
        self._config, self.nouns = config, nouns
        self._shipped = dict(zip(nouns, embeddings.cpu(), strict=True))
        # One at a time, so that a phrase's embedding never depends on what came with it.
        self._encode = lru_cache(REMEMBERED)(lambda phrase: self._encoder([phrase])[0].float())

    @cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self._config)

    def __contains__(self, phrase: object) -> bool:
        """Whether it is one of the reference nouns."""
        return phrase in self._shipped

    def embed(self, label: str) -> Tensor:
        """(D,), of unit length."""
        phrase = tidy(label)
        return self._shipped[phrase] if phrase in self._shipped else self._encode(phrase)
