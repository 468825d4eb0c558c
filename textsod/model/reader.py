"""A reader: from a label's clues to where it would be, and whether it is there."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from textsod.config import HeadConfig
from textsod.model.mixer import Mixer
from textsod.model.presence import PresenceHead
from textsod.model.saliency import broadcast


class Guide(NamedTuple):
    """What the saliency encoder says of a batch of photos, whatever the text."""

    tokens: Tensor  # (B, N, C)
    saliency: Tensor  # (B, 1, h, w) logits
    attention: list[Tensor]  # (B, N, N) for each layer of a mixer

    def detached(self) -> Guide:
        """For a reader that mustn't shape it."""
        return Guide(self.tokens.detach(), self.saliency, [a.detach() for a in self.attention])


class Answer(NamedTuple):
    """Where each label would be, and whether it is there."""

    logits: Tensor  # (B, L, h, w), for SFE
    presence: Tensor  # (B, L) logits, uncalibrated


class Reader(nn.Module):
    """A mixer, and a presence head that judges the region which it picks out."""

    def __init__(self, pixel_clues: int, region_clues: int, config: HeadConfig) -> None:
        super().__init__()
        self.floor, width = config.saliency_floor, config.mixer_width
        self.mixer = Mixer(pixel_clues + 1, config.guide_width, width, config.mixer_depth)
        self.presence = PresenceHead(region_clues, width)

    def forward(self, clues: Tensor, guide: Guide, region: Callable[[Tensor], Tensor]) -> Answer:
        """`clues` is (B, L, N, C). `region` gives (B, L, C) more, for (B, L, N) weights."""
        # Detached: only saliency masks say what is salient.
        saliency = guide.saliency.detach().sigmoid().flatten(2)
        clues = torch.cat([clues, saliency[..., None].expand(*clues.shape[:3], 1)], -1)
        state, evidence = self.mixer(clues, guide.tokens, guide.attention)
        logits = broadcast(evidence, saliency, self.floor)

        weights = logits.detach().clamp_max(3).softmax(-1)
        presence = self.presence(region(weights), state, logits.detach(), weights)
        return Answer(logits.unflatten(2, guide.saliency.shape[2:]), presence)
