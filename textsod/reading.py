"""One photo under the text model: where each label would be, and whether it is there."""

from functools import cached_property
from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.layers import to_grid
from psod_core.photo import Photo
from psod_core.precision import reduced
from psod_core.window import Window
from textsod.checkpoint import TextModel
from textsod.encoders import ImageEncoders
from textsod.model.common_space import Space
from textsod.model.pixels import Pixels
from textsod.model.reader import Guide
from textsod.model.sfe import Guidance, guide_size
from textsod.phrases import Phrases


class Guess(NamedTuple):
    """What the text model makes of one label."""

    logits: Tensor  # (h, w), at the saliency encoder's patches
    score: float
    close: tuple[tuple[Window, Tensor], ...] = ()  # A second look's crops, with (S, S) logits.


class Reading:
    """The saliency encoder runs at once, and the aligned one if `eager` or for a label."""

    def __init__(
        self, photo: Photo, model: TextModel, encoders: ImageEncoders, phrases: Phrases, eager: bool
    ) -> None:
        self.config, self.phrases = model.config, phrases
        self._photo, self._head, self._encoders = photo, model.head, encoders
        if eager:
            # Torch's threads and a compiled graph's get in each other's way for milliseconds at
            # every change between them, so nothing of torch's comes between the two encoders.
            photo.square(self.config.aligned.size)
        self.layers, self._output = encoders.saliency(photo)
        self._aligned = encoders.aligned(photo, self._output) if eager else None
        self.side = isqrt(self.layers.shape[1])  # Of its grid of patches.

    @cached_property
    def _guide(self) -> Guide:
        with reduced(self._encoders.precision, self.layers.device):
            tokens, saliency, attention = self._head.guide(self.layers)
        return Guide(tokens.float(), saliency.float(), [weights.float() for weights in attention])

    @cached_property
    def _space(self) -> Space:
        aligned = self._aligned or self._encoders.aligned(self._photo, self._output)
        tokens = self._guide.tokens
        with reduced(self._encoders.precision, tokens.device):
            pixels = self._head.dpt(aligned, tokens)
        pixels = Pixels(*(part.float() for part in pixels))
        return self._head.common_space.place(aligned, pixels)  # Cosines need all of fp32.

    @cached_property
    def _guidance(self) -> list[Guidance]:
        tokens = self._guide.tokens
        rgb = self._photo.square(guide_size(tokens.shape[1])).to(tokens.device)
        return self._head.sfe.guidance(to_grid(tokens), rgb)

    def guess(self, label: str) -> Guess:
        """Labels go through one by one, so that not even rounding depends on the others."""
        logits, score = self.answer(self.phrases.embed(label))
        return Guess(logits, float(score))

    @torch.no_grad()
    def answer(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the score for a (D,) embedding."""
        answer = self._head.answer(self._space, self._guide, text[None, None].to(self.layers))
        calibration = self.config.calibration
        score = (calibration.scale * answer.presence + calibration.shift).sigmoid()
        return self._raised(answer.logits[0, 0].cpu()), score[0, 0]

    @torch.no_grad()
    def label_map(self, guess: Guess) -> Tensor:
        """SFE's (8h, 8w) logits."""
        coarse = guess.logits[None, None].to(self.layers.device)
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
        _, pooled = self._space.pixels.pooled(weights[None].to(self.layers))
        return self._head.common_space.rivals(normalize(pooled, dim=-1)).belief[0].cpu()

    def _raised(self, logits: Tensor) -> Tensor:
        """The score says whether it is there, so an unsure map still gives its likeliest region."""
        return logits + (self.config.head.peak_margin - logits.max()).clamp_min(0)
