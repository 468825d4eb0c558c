"""Every trained part of Text-Guided SOD, in the order that data goes through them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from textsod.config import ModelConfig
from textsod.model.aligned_encoder import Aligned
from textsod.model.common_space import PIXEL_CLUES, REGION_CLUES, CommonSpace, Space
from textsod.model.dpt import DPTHead
from textsod.model.mixer import Mixer
from textsod.model.presence import PresenceHead
from textsod.model.saliency import SaliencyHead, broadcast
from textsod.model.sfe import SFE


class Guide(NamedTuple):
    """What the saliency encoder says of a batch of photos, whatever the text."""

    tokens: Tensor  # (B, N, C)
    saliency: Tensor  # (B, 1, h, w) logits
    attention: list[Tensor]  # (B, N, N) for each layer of the mixer


class Answer(NamedTuple):
    """Where each label would be, and whether it is there."""

    logits: Tensor  # (B, L, h, w), for SFE
    presence: Tensor  # (B, L) logits, uncalibrated


class TextHead(nn.Module):
    """`guide` and `embed` run once per photo; `answer` and `sfe` run for each label."""

    def __init__(self, config: ModelConfig, nouns: Tensor) -> None:
        super().__init__()
        aligned, saliency, head = config.aligned, config.saliency, config.head
        self.floor = head.saliency_floor
        self.saliency = SaliencyHead(len(saliency.layers) * saliency.width, head.guide_width)
        self.dpt = DPTHead(
            len(aligned.layers), aligned.width, head.guide_width, head.dpt_width, aligned.embedding
        )
        self.common_space = CommonSpace(nouns, head)
        self.mixer = Mixer(PIXEL_CLUES + 1, head.guide_width, head.mixer_width, head.mixer_depth)
        self.presence = PresenceHead(REGION_CLUES, head.mixer_width)
        self.sfe = SFE(head.guide_width)

    def guide(self, layers: Tensor) -> Guide:
        """From the saliency encoder's (B, N, channels)."""
        tokens, saliency = self.saliency(layers)
        return Guide(tokens, saliency, self.mixer.attention(tokens))

    def embed(self, aligned: Aligned, guide: Guide) -> Space:
        """Put the photos' pixels in the common space."""
        return self.common_space.place(aligned, self.dpt(aligned, guide.tokens))

    def answer(self, space: Space, guide: Guide, text: Tensor) -> Answer:
        """For (B, L, D) text embeddings."""
        words = self.common_space.words(text)
        clues = self.common_space.pixel_clues(space, words)
        # Detached: only saliency masks say what is salient.
        saliency = guide.saliency.detach().sigmoid().flatten(2)
        clues = torch.cat([clues, saliency[..., None].expand(*clues.shape[:3], 1)], -1)
        state, evidence = self.mixer(clues, guide.tokens, guide.attention)
        logits = broadcast(evidence, saliency, self.floor)

        weights = logits.detach().clamp_max(3).softmax(-1)
        region = self.common_space.region_clues(space, words, weights)
        presence = self.presence(region, state, logits.detach(), weights)
        return Answer(logits.unflatten(2, guide.saliency.shape[2:]), presence)
