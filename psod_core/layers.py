"""Small pieces that several heads use. Grids are square, and tokens run through them by row."""

from collections import OrderedDict
from math import isqrt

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


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Attention on (B, N, C) tokens. At these sizes, torch's fused kernel is the slower way."""
    query, key, value = (t.unflatten(-1, (heads, -1)).transpose(1, 2) for t in (query, key, value))
    weights: Tensor = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1)
    return (weights @ value).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """A light ViT block, with timm's names. Importing timm's own would take seconds."""

    HEADS = 2  # With two wide ones, attention on a fine grid stays cheap.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.mlp = nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(width, 3 * width), act=nn.GELU(), fc2=nn.Linear(3 * width, width)
            )
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.attn["qkv"](self.norm1(tokens)).chunk(3, -1)
        attended = tokens + self.attn["proj"](attend(query, key, value, self.HEADS))
        result: Tensor = attended + self.mlp(self.norm2(attended))
        return result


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
