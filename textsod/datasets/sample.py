"""A labelled photo. Its masks are decoded when they are called."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from psod_core.images import check_fit, shrink

Mask = Callable[[], NDArray[np.uint8]]  # Decodes to (H, W), from 0 to 255.


@dataclass(frozen=True, eq=False)
class Sample:
    """One photo, and what is known about it."""

    path: Path
    regions: Mapping[str, Mask]  # By name: all instances of it together.
    saliency: Mask | None = None  # If there are several true masks, the preferred one.
    # The names that were looked for in this photo, each with its supercategory or "".
    searched: Mapping[str, str] = field(default_factory=dict)
    # The part of the photo to use: (top, left, side), as shares of its height and width.
    crop: tuple[float, float, float] | None = None
    instances: Mapping[str, Sequence[Mask]] = field(default_factory=dict)
    alternatives: Sequence[Mask] = ()  # The other true masks.
    rated: Sequence[tuple[Mask, float]] = ()  # Masks with a level from 1 to 4.
    unsure: Sequence[str] = ()  # Names that may be there, but have no complete mask.
    # Whether its names are of parts or stuff, which other data sets show and don't label.
    parts: bool = False

    def view(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The part of the photo's pixels, or of one of its masks, that this sample is about."""
        if self.crop is None:
            return pixels
        (top, left, side), (height, width) = self.crop, pixels.shape[:2]
        rows = slice(int(top * height), ceil((top + side) * height))
        return pixels[rows, int(left * width) : ceil((left + side) * width)]

    def shrunk(self, mask: Mask, shape: tuple[int, int], side: int) -> Tensor:
        """One of its masks as uint8 (side, side), given the (H, W) of the upright photo."""
        check_fit(full := mask(), shape, self.path)
        return shrink(self.view(full), side)

    def look_alikes(self, name: str) -> list[str]:
        """The absent names from the supercategory of `name`."""
        kind = self.searched.get(name)
        return [other for other in self.absent() if kind and self.searched[other] == kind]

    def absent(self) -> list[str]:
        """The names that were looked for and aren't there."""
        return [name for name in self.searched if name not in self.regions]
