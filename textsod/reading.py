"""One photo under the text model: where each label would be, and whether it is there."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.images import Photo
from psod_core.layers import to_grid
from textsod.checkpoint import TextModel
from textsod.encoders import ImageEncoders
from textsod.model.common_space import Space
from textsod.model.network import Guide
from textsod.model.sfe import Guidance, guide_size
from textsod.phrases import Phrases


class Guess(NamedTuple):
    """What the text model makes of one label."""

    logits: Tensor  # (h, w), at the saliency encoder's patches
    score: float


class Reading:
    """The saliency encoder runs at once, and the aligned encoder for the first label."""

    def __init__(
        self, photo: Photo, model: TextModel, encoders: ImageEncoders, phrases: Phrases
    ) -> None:
        self.config, self.phrases = model.config, phrases
        self._photo, self._head, self._encoders = photo, model.head, encoders
        self.layers, self._output = encoders.saliency(photo)

    @cached_property
    def _guide(self) -> Guide:
        return self._head.guide(self.layers)

    @cached_property
    def _space(self) -> Space:
        return self._head.embed(self._encoders.aligned(self._photo, self._output), self._guide)

    @cached_property
    def _guidance(self) -> list[Guidance]:
        tokens = self._guide.tokens
        rgb = self._photo.square(guide_size(tokens.shape[1])).to(tokens.device)
        return self._head.sfe.guidance(to_grid(tokens), rgb)

    @torch.no_grad()
    def guess(self, label: str) -> Guess:
        """Labels go through one by one, so that not even rounding depends on the others."""
        text = self.phrases.embed(label).to(self._encoders.device)
        answer = self._head.answer(self._space, self._guide, text[None, None])
        calibration = self.config.calibration
        score = (calibration.scale * answer.presence + calibration.shift).sigmoid()
        return Guess(self._raised(answer.logits[0, 0].cpu()), float(score))

    @torch.no_grad()
    def label_map(self, guess: Guess) -> Tensor:
        """SFE's (8h, 8w) logits."""
        coarse = guess.logits[None, None].to(self._encoders.device)
        return self._raised(self._head.sfe(coarse, self._guidance)[0, 0].cpu())

    @torch.no_grad()
    def contrast(self, phrase: str, plain: str) -> Tensor:
        """(h, w): how much better each patch fits `phrase` than `plain`, as a cosine."""
        direction = normalize(self.phrases.embed(phrase) - self.phrases.embed(plain), dim=0)
        return to_grid(self._space.aligned.dense.cpu() @ direction[:, None])[0, 0]

    @property
    def looks(self) -> Tensor:
        """(N, C): each patch in the saliency encoder's deepest layer, of unit length."""
        return normalize(self.layers[0, :, -self.config.saliency.width :], dim=-1).cpu()

    @torch.no_grad()
    def nouns(self, weights: Tensor) -> Tensor:
        """(K, V): how likely each reference noun is, for regions given as (K, N) weights."""
        pixels = self._space.pixels[0]
        pooled = normalize(weights.to(pixels) @ pixels, dim=-1)
        return self._head.common_space.rivals(pooled[None]).belief[0].cpu()

    def _raised(self, logits: Tensor) -> Tensor:
        """The score says whether it is there, so an unsure map still gives its likeliest region."""
        return logits + (self.config.head.peak_margin - logits.max()).clamp_min(0)
