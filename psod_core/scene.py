"""One photo under PSOD-MQP: its masks for any prompt, and the quality of any mask."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from psod_core.backbone import Memory, View
from psod_core.candidate import Candidate, Finish, regions
from psod_core.decoder import Canvas, double
from psod_core.errors import InputError
from psod_core.images import ImageLike, check_fit, load_mask, shrink
from psod_core.masks import FAR, crisp, despeckle, grow, islands, overlaps, resize, to_alpha
from psod_core.network import PSODNetwork
from psod_core.photo import Photo
from psod_core.precision import Precision, reduced
from psod_core.prompts import Box, Point, Prompt

MQP_BATCH = 8


def check_share(name: str, value: float | None) -> None:
    """Refuse a threshold that isn't None or a number from 0 to 1."""
    if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")


class PSODScene:
    """Made by `PSOD.encode`."""

    def __init__(
        self,
        photo: Photo,
        network: PSODNetwork,
        layers: Tensor,
        finish: Finish | None = None,
        precision: Precision = "fp32",
    ) -> None:
        """The backbone and the neck run at `precision`, when a mask is first needed."""
        self.photo, self.config, self._network = photo, network.config, network
        self._layers, self._device, self._finish, self._precision = (
            layers,
            layers.device,
            finish,
            precision,
        )

    def candidates(
        self,
        *,
        box: Box | None = None,
        points: Iterable[Point] | None = None,
        min_quality: float | None = None,
    ) -> list[Candidate]:
        """Distinct masks of what is salient, or of what the box and points show, best first."""
        check_share("min_quality", min_quality)
        prompt = Prompt.from_pixels(self.photo.shape, box, points)
        return [replace(c, prompt=prompt) for c in self.good(self.answer(prompt), min_quality)]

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
            return self.amended(self._salient[0].logits, prompt)
        return self._ranked(prompt)

    def amended(self, logits: Tensor, prompt: Prompt) -> list[Candidate]:
        """A candidate's (S, S) logits, corrected by the prompt's clicks."""
        soft = logits.float() / 3  # About as sure as the decoder's own are.
        prompt = replace(prompt, logits=soft)
        return self.corrected(soft, self.decode(replace(prompt, points=()))[0], prompt)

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

    def again(self, logits: Tensor) -> Tensor:
        """This photo's own clean (S, S) logits for the thing that rough ones show."""
        mask, free = self.decode(Prompt(logits / 2))[0], self.decode(Prompt())
        likeness, nearest = overlaps(free > 0, logits[None] > 0)[:, 0].max(0)
        if likeness >= self.config.selection.same:  # Unprompted, it repeats no earlier mistake.
            mask = (mask + free[nearest]) / 2
        return self.clean(mask[None], Prompt())[0]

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
        _, canvas = self._seen
        return double(self._network.decoder(canvas, drawn), canvas.kernels)[0].cpu()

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
        return [
            Candidate(m, self.photo, self._finish, q)
            for m, q in zip(logits, qualities, strict=True)
        ]

    def judge(self, masks: Tensor) -> list[float]:
        """The quality of (K, S, S) masks in [0, 1]."""
        batches = masks.split(MQP_BATCH) if len(masks) else ()
        return [quality for batch in batches for quality in self.qualities(batch).tolist()]

    @torch.no_grad()
    def qualities(self, masks: Tensor) -> Tensor:
        """The same for one batch, as (K,)."""
        masks = resize(masks, self.config.mask_size).to(self._device)
        return self._network.quality(
            self._seen[0], torch.zeros(len(masks), dtype=torch.long), masks
        )

    @cached_property
    def _seen(self) -> tuple[Memory, Canvas]:
        rgb = self.photo.square(self.config.photo_size).to(self._device)
        with torch.no_grad(), reduced(self._precision, self._device):
            memory = self._network.backbone.remember(View(rgb, self._layers))
            canvas = self._network.canvas(memory)
        return tuple(part.float() for part in memory), Canvas(*(part.float() for part in canvas))

    @cached_property
    def _salient(self) -> list[Candidate]:
        return self._ranked(Prompt())

    def _ranked(self, prompt: Prompt) -> list[Candidate]:
        candidates = self.distinct(self.decode(prompt), prompt)
        first = int(prompt.placed)  # Token 0 learnt what a box or a click means.
        return candidates[:first] + sorted(candidates[first:], key=lambda c: -c.quality)
