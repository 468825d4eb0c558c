"""The saliency score: one channel from the additional encoder, broadcast over all labels."""

from torch import Tensor, nn
from torch.nn.functional import softplus

from psod_core.layers import ConvUnit, to_grid


class SaliencyHead(nn.Module):
    """Narrows the saliency encoder's layers to the guide, and scores it with a 1×1 convolution."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(channels, width)
        self.local = ConvUnit(width)
        self.context = nn.Linear(width, width)
        self.fuse = ConvUnit(width)
        self.norm = nn.LayerNorm(width)
        self.score = nn.Conv2d(width, 1, 1)

    def forward(self, layers: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, channels) to the guide (B, N, width) and saliency logits (B, 1, h, w)."""
        tokens = self.local(self.narrow(layers))
        guide = self.norm(self.fuse(tokens + self.context(tokens.mean(1, keepdim=True))))
        return guide, self.score(to_grid(guide))


def broadcast(evidence: Tensor, saliency: Tensor, floor: float) -> Tensor:
    """Weigh (B, L, N, 2) evidence for and against each label by (B, 1, N) saliency in [0, 1].

    The floor keeps saliency from vetoing: a spoon is found beside a far more salient cup.
    """
    support, doubt = softplus(evidence).unbind(-1)
    return support * (floor + saliency) - doubt
