"""Small pieces that several heads use. Grids are square, and tokens run through them by row."""

from math import isqrt

from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate


def to_grid(tokens: Tensor) -> Tensor:
    """(B, h × w, C) to (B, C, h, w)."""
    side = isqrt(tokens.shape[1])
    return tokens.reshape(len(tokens), side, side, -1).permute(0, 3, 1, 2)


def to_tokens(grid: Tensor) -> Tensor:
    """(B, C, h, w) to (B, h × w, C)."""
    return grid.permute(0, 2, 3, 1).flatten(1, 2)


def mirror(tokens: Tensor) -> Tensor:
    """(N, C) tokens with left and right swapped."""
    return tokens.view(*[isqrt(len(tokens))] * 2, tokens.shape[1]).flip(1).flatten(0, 1)


def resample(tokens: Tensor, count: int) -> Tensor:
    """(B, N, C) to (B, count, C), bilinearly."""
    if tokens.shape[1] == count:
        return tokens
    return to_tokens(interpolate(to_grid(tokens), isqrt(count), mode="bilinear"))


def transformer_block(width: int) -> nn.Module:
    """A light ViT block. With two wide heads, attention on a fine grid stays cheap."""
    block = Block(width, 2, mlp_ratio=3, qkv_bias=True)
    vars(block.attn)["fused_attn"] = False  # It is the slower way on a CPU, at these sizes.
    return block


class ConvUnit(nn.Module):
    """A residual unit on (B, N, C) tokens: a depthwise 3×3 convolution, then an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.reduce = nn.Linear(2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.norm(tokens + to_tokens(self.spatial(to_grid(tokens))))
        update: Tensor = self.reduce(gelu(self.expand(mixed)))
        return tokens + update


class Standardise(nn.BatchNorm1d):
    """Brings the last axis to zero mean and unit variance, by statistics kept from training.

    Cosines span a few hundredths, and a different few for each pair of encoders.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3, affine=False)

    def forward(self, input: Tensor) -> Tensor:
        # Hundredths become units, so that the variances survive being stored in fp16.
        return super().forward(30 * input.flatten(0, -2)).view_as(input)
