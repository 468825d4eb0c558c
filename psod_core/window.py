"""A part of a photo, and maps moved between the whole photo and that part."""

from math import ceil, floor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from psod_core.photo import Photo

Bounds = tuple[int, int, int, int]
LEAST = 0.25  # Of the photo's side. Any closer, and a thing has lost its surroundings.


def bounds(region: np.ndarray) -> Bounds | None:
    """(x0, y0, x1, y1) around an (H, W) region, ends excluded. None if it is empty."""
    columns, rows = (np.flatnonzero(region.any(axis)).tolist() for axis in (0, 1))
    return (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if rows else None


class Window(NamedTuple):
    """In shares of the photo's width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    @classmethod
    def of(cls, region: Tensor) -> Window:
        """The box of an (S, S) region, or the whole photo if that is empty."""
        return cls(*(edge / len(region) for edge in bounds(region.numpy(force=True)) or ()))

    @classmethod
    def around(cls, region: Tensor) -> Window:
        """That box with a margin, as a photographer would frame it."""
        box = cls.of(region)
        spans = [min(max(1.2 * side + 0.08, LEAST), 1) for side in box.sides]
        width, height = (max(span, max(spans) / 2) for span in spans)
        left = min(max((box.left + box.right - width) / 2, 0), 1 - width)
        top = min(max((box.top + box.bottom - height) / 2, 0), 1 - height)
        return cls(left, top, left + width, top + height)

    @property
    def sides(self) -> tuple[float, float]:
        """Its width and height."""
        return self.right - self.left, self.bottom - self.top

    @property
    def area(self) -> float:
        """Its share of the photo."""
        return self.sides[0] * self.sides[1]

    def snapped(self, shape: tuple[int, ...]) -> Window:
        """Grown to whole pixels of an (H, W) photo."""
        (rows, columns), (height, width) = self.pixels(shape), shape[:2]
        return Window(
            columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
        )

    def pixels(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and columns of an (H, W) photo that it touches."""
        rows, columns = (
            slice(floor(first * size + 1e-6), ceil(last * size - 1e-6))
            for first, last, size in zip(self[1::-1], self[:1:-1], shape, strict=False)
        )
        return rows, columns

    def crop(self, photo: Photo) -> Photo:
        """That part of the photo, as the networks see it."""
        return Photo(photo.seen.numpy()[self.pixels(photo.shape)], None, photo.profile)

    def view(self, maps: Tensor, shape: tuple[int, ...]) -> Tensor:
        """That part of (K, S, S) maps of the whole, as (K, *shape). Past an edge, they repeat."""
        for axis, first, last in ((2, self.left, self.right), (1, self.top, self.bottom)):
            count, side = shape[axis - 1], maps.shape[axis]
            at = (first + (torch.arange(count) + 0.5) * (last - first) / count) * side - 0.5
            at = at.clamp(0, side - 1)
            before, after = (maps.index_select(axis, end.long()) for end in (at.floor(), at.ceil()))
            maps = before.lerp_(after, at.frac() if axis == 2 else at.frac()[:, None])
        return maps

    def pasted(self, part: Tensor, whole: Tensor) -> Tensor:
        """An (S, S) map of the whole, with a map of this part in its place."""
        (width, height), whole = self.sides, whole.clone()
        outer = Window(
            -self.left / width, -self.top / height, (1 - self.left) / width, (1 - self.top) / height
        )
        within = self.pixels(whole.shape)
        whole[within] = outer.view(part[None], whole.shape)[0][within]
        return whole
