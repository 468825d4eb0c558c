"""One photo under PSOD-MQP: its masks for any prompt, and the quality of any mask."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from psod_core.backbone import View
from psod_core.candidate import Candidate, regions
from psod_core.decoder import Canvas, double
from psod_core.errors import InputError
from psod_core.images import ImageLike, Photo, check_fit, load_mask, shrink
from psod_core.masks import FAR, crisp, despeckle, grow, islands, overlaps, resize, to_alpha
from psod_core.network import PSODNetwork
from psod_core.prompts import Box, Point, Prompt

MQP_BATCH = 8


def check_share(name: str, value: float | None) -> None:
    """Refuse a threshold that isn't None or a number from 0 to 1."""
    if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")


class PSODScene:
    """Made by `PSOD.encode`."""

    @torch.no_grad()
    def __init__(self, photo: Photo, network: PSODNetwork, layers: Tensor) -> None:
        self.photo, self.config, self._network = photo, network.config, network
        self._device = layers.device
        rgb = photo.square(self.config.photo_size).to(self._device)
        self._memory = network.backbone.remember(View(rgb, layers))

    def candidates(
        self,
        *,
        box: Box | None = None,
        points: Iterable[Point] | None = None,
        min_quality: float | None = None,
    ) -> list[Candidate]:
        """Distinct masks of what is salient, or of what the box and points show, best first."""
        check_share("min_quality", min_quality)
        return self.good(
            self.answer(Prompt.from_pixels(self.photo.shape, box, points)), min_quality
        )

    def score_masks(self, masks: Iterable[ImageLike]) -> list[float]:
        """MQP's quality in [0, 1] for each mask: an array, a picture or a file, from any tool."""
        if not isinstance(masks, Iterable) or isinstance(masks, str | bytes) or (
            isinstance(masks, np.ndarray) and masks.ndim < 3
        ):  # fmt: skip
            raise InputError("score_masks takes a list of masks: put a single one in brackets")
        qualities = []
        for mask in map(load_mask, masks):  # One by one, so that no score depends on the others.
            check_fit(mask, self.photo.shape)
            small = shrink(mask, self.config.mask_size)[None] / 255
            qualities += self.judge(small) if small.any() else [0.0]
        return qualities

    def answer(self, prompt: Prompt) -> list[Candidate]:
        """Every distinct answer, best first."""
        if not prompt.placed and prompt.without is None:
            return list(self._salient)
        if prompt.points and not prompt.shows and self._salient:
            # "Not this" alone corrects the salient answer.
            prompt = replace(prompt, logits=self._salient[0].logits / 3)
            plain = self.decode(replace(prompt, points=()))[0]
            return self.corrected(plain, plain, prompt)
        return self._ranked(prompt)

    def corrected(self, before: Tensor, plain: Tensor, prompt: Prompt) -> list[Candidate]:
        """(S, S) logits, changed where they meet the prompt's clicks and nowhere else.

        `plain` is the first token's answer to the prompt without its clicks.
        """
        clicked = self.decode(prompt)
        change = leaky_relu(clicked[0] - plain, self.config.selection.removal)
        after = prompt.enforce(before + change)
        for x, y, this in prompt.points:
            at = int(y * len(before)), int(x * len(before))
            numbers, _ = islands(((after > 0) == this) & ((before > 0) != this))
            if numbers[at]:
                touched = grow(numbers == numbers[at])
                before = torch.where(touched & ((after > before) == this), after, before)
        first = self.distinct(before[None], prompt)
        others = self.distinct(clicked[1:], prompt)
        return (
            self.unlike(first + sorted(others, key=lambda other: -other.quality)) if first else []
        )

    def unlike(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those that are no near-duplicate of an earlier one."""
        kept: list[Candidate] = []
        for candidate in candidates:
            if not kept or not self.repeats(candidate.logits, kept):
                kept.append(candidate)
        return kept

    def repeats(self, logits: Tensor, candidates: Sequence[Candidate]) -> bool:
        """Whether (S, S) logits are a near-duplicate of any of these."""
        likeness = overlaps(logits[None] > 0, regions(candidates)).max()
        return bool(likeness >= self.config.selection.duplicate)

    def good(self, ranked: Sequence[Candidate], min_quality: float | None) -> list[Candidate]:
        """Drop poor candidates. The checkpoint's own threshold spares the first."""
        if min_quality is not None:
            return [candidate for candidate in ranked if candidate.quality >= min_quality]
        return [*ranked[:1], *self.good(ranked[1:], self.config.selection.min_quality)]

    @torch.no_grad()
    def decode(self, prompt: Prompt) -> Tensor:
        """Each output token's (tokens, S, S) logits, on the CPU."""
        drawn = prompt.draw(self.config.size // 8)[None].to(self._device)
        return double(self._network.decoder(self._canvas, drawn), self._canvas.kernels)[0].cpu()

    def distinct(self, logits: Tensor, prompt: Prompt) -> list[Candidate]:
        """(K, S, S) logits as candidates, in their order."""
        return self.scored(self.merged(logits, prompt)[0])

    def merged(self, logits: Tensor, prompt: Prompt) -> tuple[Tensor, list[int]]:
        """Cleaned logits, less empty ones. Near-duplicates are averaged into one, and counted."""
        groups = [
            [index] for index in range(len(logits)) if logits[index].max() > 0 or prompt.shows
        ]
        while groups:
            means = torch.stack([logits[group].mean(0) for group in groups])
            masks = self.clean(means, prompt)
            alike = overlaps(masks > 0, masks > 0).triu(1)
            twins = (alike >= self.config.selection.duplicate).nonzero().tolist()
            if not twins:
                kept = (masks.flatten(1).amax(1) > 0).nonzero()[:, 0].tolist()
                return masks[kept], [len(groups[index]) for index in kept]
            for first, second in twins:
                if groups[first]:
                    groups[first], groups[second] = groups[first] + groups[second], []
            groups = [group for group in groups if group]
        return logits[:0], []

    def clean(self, logits: Tensor, prompt: Prompt) -> Tensor:
        """(K, S, S) logits without specks, true to the box and the clicks, and with even edges."""
        selection = self.config.selection
        if prompt.without is not None:
            before, logits = (logits > 0).sum((1, 2)), logits.minimum(-prompt.without)
            logits[(logits > 0).sum((1, 2)) < selection.sliver * before] = -FAR
        whole = torch.stack([despeckle(mask, selection.speck) for mask in logits])
        return crisp(prompt.enforce(whole), selection.sharpness)

    def scored(self, logits: Tensor) -> list[Candidate]:
        """Clean (K, S, S) logits as candidates."""
        qualities = self.judge(to_alpha(logits))
        return [Candidate(m, self.photo, q) for m, q in zip(logits, qualities, strict=True)]

    @torch.no_grad()
    def judge(self, masks: Tensor) -> list[float]:
        """The quality of (K, S, S) masks in [0, 1]."""
        qualities: list[float] = []
        for start in range(0, len(masks), MQP_BATCH):
            batch = resize(masks[start : start + MQP_BATCH], self.config.mask_size)
            photos = torch.zeros(len(batch), dtype=torch.long)
            qualities += self._network.quality(
                self._memory, photos, batch.to(self._device)
            ).tolist()
        return qualities

    @cached_property
    def _canvas(self) -> Canvas:
        return self._network.canvas(self._memory)

    @cached_property
    def _salient(self) -> list[Candidate]:
        return self._ranked(Prompt())

    def _ranked(self, prompt: Prompt) -> list[Candidate]:
        candidates = self.distinct(self.decode(prompt), prompt)
        first = int(prompt.placed)  # Token 0 learnt what a box or a click means.
        return candidates[:first] + sorted(candidates[first:], key=lambda c: -c.quality)
