"""One encoded photo, which answers any number of prompts."""

from functools import cached_property
from numbers import Real
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from psod_core.errors import InputError
from textsod.checkpoint import Checkpoint
from textsod.encoders import ImageEncoders
from textsod.images import Photo
from textsod.model import voting
from textsod.model.common_space import Space
from textsod.model.layers import to_grid
from textsod.model.sfe import Guidance, guide_size
from textsod.phrases import Phrases
from textsod.prompts import Text, parse_labels
from textsod.result import Candidate, Result

Select = Literal["all", "winner"]


class _Guess(NamedTuple):
    logits: Tensor  # (1, 1, h, w)
    score: float


class Scene:
    """Made by `Pipeline.encode`. The aligned encoder runs on its first text prompt."""

    @torch.no_grad()
    def __init__(
        self, photo: Photo, checkpoint: Checkpoint, encoders: ImageEncoders, phrases: Phrases
    ) -> None:
        self._photo, self._encoders, self._phrases = photo, encoders, phrases
        self._config, self._head = checkpoint.config, checkpoint.head
        layers, self._output = encoders.saliency(photo)
        self._guide = self._head.guide(layers)

    @torch.no_grad()
    def segment(
        self, text: Text = None, *, select: Select = "all", threshold: float | None = None
    ) -> Result:
        """Find what `text` names, or with no text the most salient thing.

        A string is split into labels at commas. `mask` covers every label that is found, or with
        `select="winner"` the vote's winner alone. A label is found when its score reaches
        `threshold`, which defaults to the checkpoint's; 0 gives the best guess, however poor.
        """
        labels = parse_labels(text)
        if select not in ("all", "winner"):
            raise InputError(f"select must be 'all' or 'winner', not {select!r}")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"threshold must be a number from 0 to 1, not {threshold!r}")
        saliency = self._guide.saliency
        if not labels:
            score = float(saliency.max().sigmoid())
            salient = score >= (0.5 if threshold is None else threshold)
            best = (self._candidate(None, None, saliency),) if salient else ()
            return Result(score, {}, best, self._photo)

        if threshold is None:
            threshold = self._config.calibration.threshold
        guesses = {label: self._guess(label) for label in labels}
        scores = {label: guess.score for label, guess in guesses.items()}
        found = [label for label in labels if scores[label] >= threshold]
        prominences = [voting.prominence(guesses[label].logits, saliency) for label in found]
        ranked = [found[i] for i in voting.rank(found, [scores[n] for n in found], prominences)]
        candidates = tuple(self._candidate(n, scores[n], guesses[n].logits) for n in ranked)
        score = scores[ranked[0]] if ranked else max(scores.values())
        return Result(score, scores, candidates, self._photo, select == "winner")

    @cached_property
    def _space(self) -> Space:
        return self._head.embed(self._encoders.aligned(self._photo, self._output), self._guide)

    @cached_property
    def _guidance(self) -> list[Guidance]:
        tokens = self._guide.tokens
        rgb = self._photo.square(guide_size(tokens.shape[1])).to(tokens.device)
        return self._head.sfe.guidance(to_grid(tokens), rgb)

    def _guess(self, label: str) -> _Guess:
        """Labels go through one by one, so that not even rounding depends on the others."""
        text = self._phrases.embed(label).to(self._encoders.device)
        answer = self._head.answer(self._space, self._guide, text[None, None])
        calibration = self._config.calibration
        return _Guess(
            answer.logits,
            float((calibration.scale * answer.presence + calibration.shift).sigmoid()),
        )

    def _candidate(self, label: str | None, match: float | None, coarse: Tensor) -> Candidate:
        head = self._config.head
        logits = self._head.sfe(coarse, self._guidance)[0, 0].cpu()
        # The score has said that it is there, so an unsure map still gives its likeliest region.
        logits = logits + (head.peak_margin - logits.max()).clamp_min(0)
        return Candidate(label, match, head.sharpness * logits, self._photo)
