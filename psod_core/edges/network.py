"""The two small U-Nets that refine an edge: one finds the outline, the other adds detail."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pixel_shuffle

from psod_core.records import fingerprint

CELL = 8  # Local colours are gathered in cells of this many pixels a side.
TILE, HALO = 24, 4  # The detail network draws a tile, and sees this much more on each side.
WINDOWS = (3, 7)  # In cells.


@dataclass(frozen=True)
class EdgeConfig:
    """What a checkpoint's edges.json holds. Each width is that of a halving of the resolution."""

    outline: tuple[int, ...] = (32, 48, 64, 96)
    detail: tuple[int, ...] = (16, 32, 48)
    # The outline network sees the subject's box at about this many pixels a side,
    side: int = 352
    zoom: tuple[float, float] = (1.6, 4.0)  # and at so many for each pixel of the rough mask.
    reach: int = 8  # How many of the rough mask's pixels an edge may move.

    def encoder_fingerprint(self) -> str:
        """It reads pixels, and no frozen encoder."""
        return fingerprint()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        mixed: Tensor = self.mix(features)
        return mixed.add_(features).relu_()


class EdgeNet(nn.Module):
    """Pixels and a guess to alpha's logits. Both sides must be multiples of `stride`."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stride = max(2 ** len(widths), CELL)
        steps = [nn.Conv2d(4 + len(WINDOWS), widths[0], 4, 2, 1)]
        steps += [nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths)]
        self.down = nn.ModuleList(
            nn.Sequential(step, nn.ReLU(True), *(_Residual(width) for _ in range(1 + (level > 1))))
            for level, (step, width) in enumerate(zip(steps, widths, strict=True))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.out = nn.Conv2d(widths[0], 4, 3, padding=1)
        nn.init.zeros_(self.out.weight)

    def forward(self, rgb: Tensor, guess: Tensor) -> Tensor:
        """(B, 1, h, w), for `rgb` in [0, 1] and a `guess` from -1 (outside) to 1 (inside)."""
        with torch.no_grad(), torch.autocast(rgb.device.type, enabled=False):
            rgb = rgb.contiguous()
            clues = torch.cat([(4 * rgb).sub_(2), guess, *_colour_lines(rgb, guess)], 1)
        features, skips = clues.to(self.out.weight.dtype, memory_format=torch.channels_last), []
        for stage in self.down:
            skips.append(features := stage(features))
        for level in reversed(range(len(self.up))):
            above = interpolate(self.narrow[level](features), scale_factor=2, mode="bilinear")
            features = self.up[level](above.add_(skips[level]))
        return 4 * (guess + pixel_shuffle(self.out(features), 2))


def _colour_lines(rgb: Tensor, guess: Tensor) -> list[Tensor]:
    """Where each pixel lies between the mean colours outside (-1) and inside (1) around it.

    That is alpha wherever both are plain, and plain convolutions take long to learn it.
    """
    half, side = _halved(rgb), _halved(guess)
    inside, outside = side.clamp_min(0).square() + 1e-4, side.clamp_max(0).square() + 1e-4
    sums = torch.cat([half * inside, inside, half * outside, outside], 1)
    sums = _halved(_halved(sums)).contiguous(memory_format=torch.channels_last)
    # Bilinear enlargement as two products, which is far quicker for many small tiles.
    down, across = (
        interpolate(torch.eye(count).to(rgb)[None], scale_factor=CELL, mode="linear")[0]
        for count in sums.shape[2:]
    )
    lines = []
    for window in WINDOWS:
        near, far = avg_pool2d(sums, window, 1, window // 2).contiguous().chunk(2, 1)
        near, far = near[:, :3] / near[:, 3:], far[:, :3] / far[:, 3:]
        axis = (near - far) / ((near - far).square().sum(1, keepdim=True) + 2e-3)
        line = torch.cat([2 * axis, -(axis * (near + far)).sum(1, keepdim=True)], 1)
        line = down.T @ (line @ across)
        place = line[:, 3:]
        for channel in range(3):
            place = place.addcmul(line[:, channel, None], rgb[:, channel, None])
        lines.append(place.clamp_(-2, 2))
    return lines


def _halved(planes: Tensor) -> Tensor:
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


class EdgeNetwork(nn.Module):
    """The part of a checkpoint that refines edges."""

    def __init__(self, config: EdgeConfig) -> None:
        super().__init__()
        self.config = config
        self.outline, self.detail = EdgeNet(config.outline), EdgeNet(config.detail)
