"""The text half of the aligned pair. It always runs in fp32 on the CPU."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.convert import SIGLIP_TEXT, adopt, convert
from psod_core.errors import CheckpointError, InputError
from psod_core.hub import damaged
from textsod.config import AlignedConfig


class TextEncoder:
    """Phrases to unit vectors. open_clip is slow to import, so build this only when it's needed."""

    def __init__(self, config: AlignedConfig) -> None:
        import open_clip

        self.config = config
        architecture = open_clip.get_model_config(config.open_clip_model)
        if architecture is None:
            raise CheckpointError(
                f"open_clip has no model {config.open_clip_model!r}: "
                "name one of open_clip.list_models() in the config"
            )
        self.context: int = architecture["text_cfg"].get("context_length", 77)
        self.tower: Callable[[Tensor], Tensor]
        if state := config.source.tensors("text_model."):
            architecture.pop("custom_text", None)
            with torch.device("meta"):
                tower = open_clip.CustomTextCLIP(**architecture).text
            adopt(tower, convert(state, SIGLIP_TEXT), config.source.repo)
            self.tower = tower
        else:
            weights = str(config.source.file(config.source.weights))
            self.tower = open_clip.create_model(config.open_clip_model, weights).eval().encode_text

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
        path = self.config.source.file(self.config.tokenizer)
        try:
            from_file = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower.
            raise damaged(path) from error
        from_file.no_truncation()
        from_file.enable_padding(**{**(from_file.padding or {}), "length": self.context})
        return lambda text: from_file.encode(text).ids

    @torch.no_grad()
    def __call__(self, phrases: Sequence[str]) -> Tensor:
        """(len(phrases), D) in fp16, the format in which embeddings are cached."""
        rows = [self._tokenize(self.config.template.replace("{}", p.lower())) for p in phrases]
        for phrase, row in zip(phrases, rows, strict=True):
            if len(row) > self.context:
                raise InputError(
                    f"{phrase[:40]!r}… is longer than the {self.context} tokens that the text "
                    "encoder reads: use fewer words"
                )
        return normalize(self.tower(torch.tensor(rows)), dim=-1).half()
