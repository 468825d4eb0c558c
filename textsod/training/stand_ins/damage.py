"""Artefacts in a true mask, with the level that each is taken to earn.

The paper found that people mind an artefact more than a cleanly omitted object, which is level 3.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Plane = NDArray[np.float32]
Region = NDArray[np.bool_]
# From a mask, the number of pixels to spoil, and a source of chance.
Damage = Callable[[Plane, int, np.random.Generator], Plane]
DAMAGED_SIDE = 256  # No MQP reads a finer mask.


def small_plane(mask: NDArray[np.uint8]) -> Plane:
    """A mask at the size at which it is damaged, in [0, 1]."""
    picture = Image.fromarray(mask)
    picture.thumbnail((DAMAGED_SIDE, DAMAGED_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(np.asarray(picture) / 255, np.float32)


def level(severity: float) -> float:
    """From 2.6 for the slightest artefact down to 1 at a severity of 1."""
    return round(2.6 - 1.6 * severity, 2)


def damage(mask: Plane, kind: str, severity: float, rng: np.random.Generator) -> Plane:
    """Spoil from 6% to 45% of the area of an (H, W) mask in [0, 1]."""
    return (TRAINED | LEFT_OUT)[kind](mask, int((0.06 + 0.39 * severity) * mask.sum()), rng)


def _noise(mask: Plane, grain: float, rng: np.random.Generator) -> Plane:
    """Smooth noise, whose bumps are `grain` times the mask's size."""
    cell = max(2, grain * float(mask.sum()) ** 0.5)
    coarse = rng.standard_normal([int(side / cell) + 2 for side in mask.shape], np.float32)
    return np.asarray(Image.fromarray(coarse).resize(mask.shape[::-1], Image.Resampling.BICUBIC))


def _distance(mask: Plane) -> Plane:
    """From the edge, as a share of the mask's size."""
    inside = mask > 0.5
    distance = ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside)
    return np.asarray(distance / mask.sum() ** 0.5, np.float32)


def _slope(mask: Plane, rng: np.random.Generator) -> Plane:
    angle, (rows, columns) = rng.uniform(0, 2 * np.pi), np.indices(mask.shape)
    return np.asarray((rows * np.sin(angle) + columns * np.cos(angle)) / mask.sum() ** 0.5, "f4")


def _paint(mask: Plane, where: Region, odds: Plane, count: int, value: Plane | float) -> Plane:
    """Set the `count` likeliest pixels of `where` to `value`, with smooth edges."""
    if not (count := min(count, int(where.sum()))):
        return mask
    chosen = odds >= np.partition(odds[where], -count)[-count]
    cover = ndimage.gaussian_filter(chosen.astype(np.float32), 0.6)
    cover *= ndimage.binary_dilation(where, iterations=2)
    return np.asarray(mask + cover * (value - mask), np.float32)


def _grey(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    where = (mask > 0.5) == (rng.random() < 0.7)
    odds = _noise(mask, rng.uniform(0.2, 0.6), rng) - 3 * _distance(mask)
    return _paint(mask, where, odds, 3 * count // 2, 0.5 + 0.1 * _noise(mask, 0.2, rng))


def _holes(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    return _paint(mask, mask > 0.5, _noise(mask, rng.uniform(0.08, 0.35), rng), count, 0)


def _blobs(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    return _paint(mask, mask < 0.5, _noise(mask, rng.uniform(0.1, 0.6), rng), count, 1)


def _lost_parts(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    odds = _slope(mask, rng) + rng.uniform(0, 0.2) * _noise(mask, 0.3, rng)
    return _paint(mask, mask > 0.5, odds, count, 0)


def _rough_edges(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    inside, noise = mask > 0.5, _noise(mask, np.exp(rng.uniform(-3.2, -0.7)), rng)
    odds = np.where(inside, -noise, noise) / _distance(mask)
    flipped = inside ^ (odds >= np.partition(odds.ravel(), -max(count, 1))[-max(count, 1)])
    return np.asarray(ndimage.gaussian_filter(flipped.astype(np.float32), 0.6))


def _leaks(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    return _paint(mask, mask < 0.5, _slope(mask, rng) - 4 * _distance(mask), count, 1)


def _shifted(mask: Plane, count: int, rng: np.random.Generator) -> Plane:
    angle, moved = rng.uniform(0, 2 * np.pi), mask
    for pixels in range(1, max(mask.shape)):
        offset = round(pixels * np.sin(angle)), round(pixels * np.cos(angle))
        moved = ndimage.shift(mask, offset, order=0, mode="nearest")
        if np.abs(moved - mask).sum() >= count:
            break
    return moved


TRAINED: dict[str, Damage] = {
    "grey patches": _grey,
    "holes": _holes,
    "stray blobs": _blobs,
    "lost parts": _lost_parts,
    "rough edges": _rough_edges,
}
# `textsod eval mqp` tests on these, so no stand-in has them.
LEFT_OUT: dict[str, Damage] = {"leaks": _leaks, "shifted": _shifted}
