"""Prompts for the decoder: a rough map, a box and clicks, all drawn on one grid.

Drawn prompts need far less training than SAM's learnt point tokens.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from psod_core.errors import InputError
from psod_core.masks import FAR

Box = tuple[float, float, float, float]  # (x0, y0, x1, y1)
Point = tuple[float, float, bool]  # (x, y, whether it is "this" or "not this")
CHANNELS = 6  # The map, whether there is one, the box, whether there is one, "this", "not this".


@dataclass(frozen=True, eq=False)
class Prompt:
    """Coordinates are shares of the photo's width and height."""

    logits: Tensor | None = None  # (h, w)
    box: Box | None = None
    points: tuple[Point, ...] = ()
    without: Tensor | None = None  # (S, S) logits of what is cut out of every answer.

    @classmethod
    def from_pixels(
        cls, shape: tuple[int, int], box: Box | None, points: Iterable[Point] | None
    ) -> Prompt:
        """Check a user's box and points, for a photo of (H, W). A box may overhang the photo."""
        size = np.array(shape[::-1])
        photo = f"the {shape[1]}×{shape[0]} photo"
        if box is not None:
            (corners,) = _rows([box], 4, "box must be four numbers, (x0, y0, x1, y1)")
            x0, y0, x1, y1 = (corners / np.tile(size, 2)).clip(0, 1).tolist()
            if x0 >= x1 or y0 >= y1:
                raise InputError(f"box {corners.tolist()} holds none of {photo}: x0<x1 and y0<y1")
            box = x0, y0, x1, y1
        clicks = []
        advice = "points must be a list of (x, y, True or False)"
        for row in _rows([] if points is None else points, 3, advice):
            if row[2] not in (0, 1):
                raise InputError(advice)
            if (row[:2] < 0).any() or (row[:2] >= size).any():
                raise InputError(f"point ({row[0]:g}, {row[1]:g}) is outside {photo}")
            x, y = ((row[:2].round().clip(max=size - 1) + 0.5) / size).tolist()
            clicks.append((x, y, bool(row[2])))
        return cls(None, box, tuple(clicks))

    @property
    def shows(self) -> bool:
        """Whether the user has shown where something is."""
        return self.box is not None or any(this for _, _, this in self.points)

    @property
    def placed(self) -> bool:
        """Whether there is a box or a click."""
        return self.box is not None or bool(self.points)

    def draw(self, side: int) -> Tensor:
        """(CHANNELS, side, side)."""
        planes = torch.zeros(CHANNELS, side, side)
        if self.logits is not None:
            logits = interpolate(self.logits[None, None].float().cpu(), side, mode="bilinear")
            planes[0], planes[1] = 2 * (logits[0, 0] / 4).tanh(), 1
        if self.box is not None:
            planes[2], planes[3] = 2 * self.inside(side), 1
        for x, y, this in self.points:
            plane = planes[4 if this else 5]
            torch.maximum(plane, _spot(x, y, side, 0.025), out=plane)
        return planes

    def inside(self, side: int) -> Tensor:
        """(side, side): how much of each pixel is within the box."""
        x0, y0, x1, y1 = (side * edge for edge in self.box or (0, 0, 1, 1))
        at = torch.arange(side)
        across, down = (
            ((high - at).clamp(0, 1) - (low - at).clamp(0, 1)) for low, high in ((x0, x1), (y0, y1))
        )
        return down[:, None] * across

    def enforce(self, logits: Tensor) -> Tensor:
        """Make (…, S, S) logits keep to the box and agree with every click."""
        side = logits.shape[-1]
        if self.box is not None:
            logits = logits.masked_fill(self.inside(side) == 0, -10)
        for x, y, this in self.points:
            sign, row, column = 2 * this - 1, int(y * side), int(x * side)
            lack = (2 - sign * logits[..., row, column, None, None]).clamp_min(0)
            logits = logits + sign * lack * _spot(x, y, side, 0.02)
        return logits

    def free(self, side: int) -> Tensor:
        """(side, side): 1 where refining may change a mask, and 0 where the user has decided."""
        free = torch.ones(side, side)
        for x, y, _ in self.points:
            free *= (1 - 1.5 * _spot(x, y, side, 0.01)).clamp_min(0)
        return free if self.without is None else free * (self.without < FAR / 2)

    def clip(self, mask: NDArray[np.float32]) -> None:
        """Clear what an (H, W) mask has outside the box."""
        if self.box is not None:
            x0, y0, x1, y1 = (np.array(self.box) * np.tile(mask.shape[::-1], 2)).round(3)
            mask[: floor(y0)] = mask[ceil(y1) :] = mask[:, : floor(x0)] = mask[:, ceil(x1) :] = 0


def _spot(x: float, y: float, side: int, radius: float) -> Tensor:
    at = (torch.arange(side) + 0.5) / side
    return (-((at[:, None] - y) ** 2 + (at - x) ** 2) / (2 * radius**2)).exp()


def _rows(rows: Iterable[object], length: int, advice: str) -> list[np.ndarray]:
    try:
        numbers = [np.asarray(row, float) for row in rows]
    except (TypeError, ValueError) as error:
        raise InputError(advice) from error
    if any(row.shape != (length,) or not np.isfinite(row).all() for row in numbers):
        raise InputError(advice)
    return numbers
