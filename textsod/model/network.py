"""Every trained part of Text-Guided SOD, in the order that data goes through them.

The DPT head makes the words that it was trained on far clearer, and takes whatever had no name in
its data for background. So two readers answer each label: an expert, which sees that head's
embeddings, and a generalist, which sees only the frozen pair's.
"""

from functools import partial

import torch
from torch import Tensor, nn

from textsod.config import ModelConfig
from textsod.model.aligned_encoder import Aligned
from textsod.model.common_space import CLUES, PIXEL_CLUES, SHARED_CLUES, CommonSpace, Space
from textsod.model.dpt import DPTHead
from textsod.model.mixer import Affinities
from textsod.model.reader import Answer, Guide, Reader
from textsod.model.saliency import SaliencyHead
from textsod.model.sfe import SFE


class TextHead(nn.Module):
    """`guide` and `embed` run once per photo; `answer` and `sfe` run for each label."""

    taught: Tensor  # (T, D): the phrases that the expert has learnt

    def __init__(self, config: ModelConfig, nouns: Tensor, taught: int = 0) -> None:
        super().__init__()
        aligned, saliency, head = config.aligned, config.saliency, config.head
        self.blend = config.blend
        self.register_buffer("taught", torch.zeros(taught, aligned.embedding))
        self.saliency = SaliencyHead(len(saliency.layers) * saliency.width, head.guide_width)
        self.affinities = Affinities(head.guide_width, head.mixer_depth)
        self.dpt = DPTHead(
            len(aligned.layers), aligned.width, head.guide_width, head.dpt_width, aligned.embedding
        )
        self.common_space = CommonSpace(nouns, head)
        self.generalist = Reader(SHARED_CLUES + PIXEL_CLUES, CLUES, head)
        self.expert = Reader(SHARED_CLUES + 2 * PIXEL_CLUES, 2 * CLUES, head)
        self.sfe = SFE(head.guide_width)

    def guide(self, layers: Tensor) -> Guide:
        """From the saliency encoder's (B, N, channels)."""
        tokens, saliency = self.saliency(layers)
        return Guide(tokens, saliency, self.affinities(tokens))

    def embed(self, aligned: Aligned, guide: Guide) -> Space:
        """Put the photos' pixels in the common space."""
        return self.common_space.place(aligned, self.dpt(aligned, guide.tokens))

    def opinions(self, space: Space, guide: Guide, text: Tensor) -> tuple[Answer, Answer]:
        """The generalist's answer and the expert's, for (B, L, D) text embeddings."""
        words = self.common_space.words(text)
        frozen, trained = self.common_space.pixel_clues(space, words)
        region = partial(self.common_space.region_clues, space, words)
        return (
            self.generalist(frozen, guide.detached(), partial(region, trained=False)),
            self.expert(torch.cat([frozen, trained], -1), guide, partial(region, trained=True)),
        )

    def answer(self, space: Space, guide: Guide, text: Tensor) -> Answer:
        """The two opinions, with more of the expert's for the more familiar labels."""
        general, expert = self.opinions(space, guide, text)
        blend = self.blend
        share = blend.most * self.familiarity(text)
        fit = (space.aligned.whole[:, None] * text).sum(-1)
        presence = general.presence - blend.caution + blend.trust * (fit - blend.fit).relu()
        return Answer(
            (general.logits + blend.reach).lerp(expert.logits, share[..., None, None]),
            presence.lerp(expert.presence, share),
        )

    def familiarity(self, text: Tensor) -> Tensor:
        """(B, L), from 0 to 1: how surely each label is something that the expert was taught."""
        if not len(self.taught):
            return torch.zeros_like(text[..., 0])
        space, (low, high) = self.common_space, self.blend.likeness
        own = space.direction(text)
        taught, noun = ((own @ other.T).amax(-1) for other in (self.taught, space.directions))
        # "Truck" is like "car", but is more like a noun that wasn't taught.
        unrivalled = 1 - (noun - taught) / self.blend.margin
        return ((taught - low) / (high - low)).minimum(unrivalled).clamp(0, 1)

    def teach(self, phrases: Tensor) -> None:
        """Count these (T, D) embeddings among those that the expert has learnt."""
        directions = self.common_space.direction(phrases).half().float()  # As they are stored.
        self.taught = torch.cat([self.taught, directions]).unique(dim=0)
