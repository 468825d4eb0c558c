"""The text half of the aligned pair."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import Any

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import normalize, pad

from psod_core.convert import SIGLIP_TEXT, adopt, convert
from psod_core.errors import CheckpointError, InputError
from psod_core.hub import damaged
from psod_core.precision import CPU, Precision
from psod_core.runtime import Frozen
from textsod.config import AlignedConfig

# Their names in transformers' format and in open_clip's two.
TOKENS = "text_model.embeddings.token", "token_embedding.", "text.token_embedding."
POSITIONS = "text_model.embeddings.position", "positional_embedding", "text.positional_embedding"


class TextTower(nn.Module):
    """open_clip's text transformer, less its vocabulary table, which is most of its weights."""

    def __init__(self, config: AlignedConfig) -> None:
        import open_clip  # It takes seconds, which a compiled graph is spared.

        super().__init__()
        name, source = config.open_clip_model, config.source
        if (architecture := open_clip.get_model_config(name)) is None:
            raise CheckpointError(
                f"open_clip has no model {name!r}: name one of its list_models() in the config"
            )
        tower: Any
        if state := source.tensors("text_model."):
            architecture.pop("custom_text", None)
            with torch.device("meta"):
                tower = open_clip.CustomTextCLIP(**architecture).text
            adopt(tower, convert(state, SIGLIP_TEXT), source.repo)
        else:
            weights = str(source.file(source.weights))
            tower = open_clip.create_model(name, weights, force_custom_text=True).eval().text
        tower.token_embedding.weight = nn.Parameter(tower.token_embedding.weight[:1].clone(), False)
        self.tower = tower

    def forward(self, tokens: Tensor, table: Tensor) -> tuple[Tensor]:
        """(B, D) unit vectors for (B, L) indices into `table`, an ordered part of the whole."""
        embeddings = functional_call(self.tower, {"token_embedding.weight": table}, (tokens,))
        return (normalize(embeddings, dim=-1),)


class TextEncoder:
    """Phrases to unit vectors, on the CPU. At any precision but fp32, it takes one at a time."""

    def __init__(self, config: AlignedConfig, precision: Precision = "fp32") -> None:
        self.config, self._lock = config, Lock()
        self.tower = Frozen(TextTower, config, precision, CPU)

    @cached_property
    def context(self) -> int:
        """How many tokens it reads."""
        return len(self._weights(POSITIONS))

    @property
    def table(self) -> Tensor:
        """Each token's vector."""
        return self._weights(TOKENS)

    def _weights(self, names: tuple[str, ...]) -> Tensor:
        """Mapped from the file, so that only the rows that are used get read."""
        if not (found := self.config.source.tensors(names)):
            raise CheckpointError(
                f"{self.config.source.repo} has no text encoder: correct the config"
            )
        return next(iter(found.values()))

    @cached_property
    def _tokenize(self) -> Callable[[str], list[int]]:
        """Pads to the context's length, and lets a longer text run past it."""
        if not self.config.tokenizer:
            import open_clip

            tokenizer = open_clip.get_tokenizer(self.config.open_clip_model)
            padding = tokenizer([""])[0, -1]

            def tokenize(text: str) -> list[int]:
                *ids, extra = tokenizer([text], context_length=self.context + 1)[0].tolist()
                return ids if extra == padding else [*ids, extra]

            return tokenize
        # The same tokens as the model's tokenizer.json gives, which takes a second and 300 MB.
        path = self.config.source.file(self.config.tokenizer)
        try:
            pieces = SentencePieceProcessor(model_proto=path.read_bytes(), add_eos=True)
        except RuntimeError as error:
            raise damaged(path) from error
        return lambda text: (
            (ids := pieces.encode(text)) + [pieces.pad_id()] * (self.context - len(ids))
        )

    def __call__(self, phrases: Sequence[str]) -> Tensor:
        """(len(phrases), D) in fp16, the format in which embeddings are cached."""
        with self._lock:  # A call lends the tower its table.
            rows = [self._tokenize(self.config.template.replace("{}", p.lower())) for p in phrases]
            for phrase, row in zip(phrases, rows, strict=True):
                if len(row) > self.context:
                    raise InputError(
                        f"{phrase[:40]!r}… is longer than the {self.context} tokens that the text "
                        "encoder reads: use fewer words"
                    )
            used, tokens = torch.tensor(rows).unique(return_inverse=True)
            table = self.table[used].float()
            return self.tower(tokens, pad(table, (0, 0, 0, tokens.numel() - len(used))))[0].half()
