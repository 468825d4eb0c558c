"""The two-way decoder: learnable output tokens and image tokens attend to each other.

It is SAM's without the IoU branch, since MQP judges the masks.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, gelu, interpolate, normalize, pad, pixel_shuffle

from psod_core.layers import ConvUnit, attend, to_grid, to_tokens
from psod_core.prompts import CHANNELS

HEADS, FINE = 4, 16


class Canvas(NamedTuple):
    """What the decoder needs of each of B photos, whatever the prompt."""

    tokens: Tensor  # (B, N, width), at 1/16
    keys: Tensor  # (B, N, 32), of unit length: patches of one thing have like keys
    eighth: Tensor  # (B, 2 × FINE, …)
    quarter: Tensor  # (B, FINE, h, w)
    kernels: Tensor  # (B, 9, 4, h, w): each of a pixel's quarters, as a mix of its neighbours


class Attention(nn.Module):
    """Attention at half the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width // 2)
        self.key_value = nn.Linear(width, width)
        self.out = nn.Linear(width // 2, width)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        key, value = self.key_value(context).chunk(2, -1)
        update: Tensor = self.out(attend(self.query(self.norm(tokens)), key, value, HEADS))
        return tokens + update


class TwoWayLayer(nn.Module):
    """Outputs attend to each other and to the image, then the image attends to them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.among, self.gather, self.scatter = (Attention(width) for _ in range(3))
        self.mlp = _mlp(width, 2 * width, width)

    def forward(self, outputs: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.gather(self.among(outputs, outputs), image)
        outputs = outputs + self.mlp(outputs)
        return outputs, self.scatter(image, outputs)


def _mlp(width: int, hidden: int, out: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, out)
    )


class Decoder(nn.Module):
    """One mask for each output token."""

    def __init__(self, neck: int, deep: int, width: int, side: int, tokens: int) -> None:
        super().__init__()
        self.embed = nn.Linear(neck + deep, width)
        self.position = nn.Parameter(_waves(side, width))
        self.keys = nn.Linear(width, 32)
        self.skips = nn.ModuleList(nn.Conv2d(neck, count, 1) for count in (2 * FINE, FINE))
        self.kernels = nn.Conv2d(neck, 36, 1)
        self.prompt = nn.Conv2d(CHANNELS, width + 8 * FINE, 2, 2)
        self.relate = nn.Sequential(nn.Linear(7, 32), nn.GELU(), nn.Linear(32, width))
        self.local = ConvUnit(width)
        self.outputs = nn.Parameter(torch.randn(tokens, width))
        self.layers = nn.ModuleList(TwoWayLayer(width) for _ in range(2))
        self.final = Attention(width)
        self.norm = nn.LayerNorm(width)
        self.to_eighth = nn.Linear(width, 8 * FINE)
        self.to_quarter = nn.Conv2d(2 * FINE, 4 * FINE, 3, padding=1)
        self.weights = _mlp(width, width, FINE + width)

    def canvas(self, neck: Tensor, deep: Tensor) -> Canvas:
        """From the neck's (B, C, h, w) and the backbone's level at 1/16."""
        eighth = avg_pool2d(neck, 2)
        tokens = self.embed(to_tokens(torch.cat([avg_pool2d(eighth, 2), deep], 1)))
        return Canvas(
            tokens + self.position,
            normalize(self.keys(tokens + self.position), dim=-1),
            self.skips[0](eighth),
            self.skips[1](neck),
            self.kernels(neck).unflatten(1, (9, 4)).softmax(1),
        )

    def forward(self, canvas: Canvas, prompts: Tensor) -> Tensor:
        """Logits (B, tokens, h, w) at quarter resolution, for prompts drawn at 1/8."""
        coarse, fine = to_tokens(self.prompt(prompts)).tensor_split([canvas.tokens.shape[-1]], -1)
        image = self.local(canvas.tokens + coarse + self.relate(_clues(canvas.keys, prompts)))
        outputs = self.outputs.expand(len(image), -1, -1)
        for layer in self.layers:
            outputs, image = layer(outputs, image)
        image = self.norm(image)
        weights, broad = self.weights(self.final(outputs, image)).tensor_split([FINE], -1)
        eighth = gelu(pixel_shuffle(to_grid(self.to_eighth(image) + fine), 2) + canvas.eighth)
        quarter = gelu(pixel_shuffle(self.to_quarter(eighth), 2) + canvas.quarter)
        # Sixteen channels draw the edges. Telling several objects apart takes the full width.
        which = interpolate(to_grid(image @ broad.mT / 8), scale_factor=4, mode="bilinear")
        return which + to_grid(to_tokens(quarter) @ weights.mT)


def _clues(keys: Tensor, prompts: Tensor) -> Tensor:
    """(B, N, 7): how like each patch is to the map's, the box's and each kind of click's."""
    marks = to_tokens(avg_pool2d(prompts[:, [0, 2, 4, 5]], 2))
    weights = marks.clamp_min(0).square()
    likeness = keys @ normalize(keys.mT @ weights, dim=1, eps=1e-3)
    return torch.cat([likeness, likeness[..., 2:].clamp_min(0) ** 4, marks[..., :1]], -1) * 2


def _waves(side: int, width: int) -> Tensor:
    """(side², width) random Fourier features of the position."""
    at = torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * 2)
    phases = at @ (2 * torch.randn(2, width // 2))
    return 0.5 * torch.cat([phases.sin(), phases.cos()], -1)


def double(logits: Tensor, kernels: Tensor) -> Tensor:
    """(B, K, h, w) to (B, K, 2h, 2w), with the edges where the photo has them."""
    height, width = logits.shape[2:]
    padded = pad(logits, (1, 1, 1, 1), mode="replicate")[:, :, None]
    quarters = torch.zeros((), device=logits.device)
    for index, kernel in enumerate(kernels[:, None].unbind(2)):
        y, x = divmod(index, 3)
        quarters = quarters.addcmul(kernel, padded[..., y : y + height, x : x + width])
    return pixel_shuffle(quarters.flatten(1, 2), 2)
