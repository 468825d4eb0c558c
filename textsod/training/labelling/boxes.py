"""Boxes to masks: SAM 2.1's, mended where they differ from those that people draw."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from psod_core.errors import InputError
from psod_core.masks import overlaps
from psod_core.precision import CPU, choose_precision, reduced
from textsod.training.labelling.writer import Labels
from textsod.training.sam import SIZE, box_masks

Region = NDArray[np.bool_]
CPU_SIZE = 448  # Four times as fast as SAM's own size, which it keeps on a GPU.
# SAM leaves speckles and stops short of edges. So a mask grows, then shrinks, by these shares of
# its box's side, which counts up to `WIDEST` of the photo's.
GROW, SHRINK, WIDEST = 0.031, 0.022, 0.45
CROWD = 13  # COCO boxes about this many of a name, and leaves the rest to a crowd's mask.
LARGE, SCRAP = 0.05, 0.2  # In a box of this share of the photo, a mask of this share is a scrap.
SAME = 0.5  # The IoU from which two names have got one thing, as a chair does its sitter.
TOLERATED = 0.3  # The share of a name's boxes, by area, that may have failed in those two ways.
HELD = 0.8  # A thing with this share of itself in a solid thing's box is on it or in it.
IN_FRONT = ("person", "animal", "furniture")  # Supercategories that a solid thing doesn't hold.


class Boxed(NamedTuple):
    """A name, and (x0, y0, x1, y1) as shares of the photo's sides."""

    name: str
    corners: Sequence[float]


@dataclass(frozen=True)
class BoxTeacher:
    """`kinds` has each name's supercategory. A `solid` name takes in what is on it or in it."""

    kinds: Mapping[str, str]
    solid: Collection[str] = ()
    device: torch.device = CPU

    def __post_init__(self) -> None:
        if unknown := [name for name in self.solid if name not in self.kinds]:
            raise InputError(f"{unknown[0]!r} can't be solid, since it isn't one of the classes")

    def __call__(self, rgb: NDArray[np.uint8], boxes: Sequence[Boxed]) -> Labels:
        if not boxes:
            return Labels([])
        photo = Image.fromarray(rgb)
        corners = np.array([box.corners for box in boxes]) * (photo.size * 2)
        size = CPU_SIZE if self.device == CPU else SIZE
        with reduced(choose_precision("auto", self.device), self.device):
            masks = box_masks(photo, corners.tolist(), size, self.device)
        return self.mended(boxes, masks)

    def mended(self, boxes: Sequence[Boxed], masks: Region) -> Labels:
        """From a (boxes, H, W) mask for each box."""
        names = np.array([box.name for box in boxes])
        frames = np.stack([_frame(box, masks.shape[1:]) for box in boxes])
        masks = np.stack([_filled(mask, frame) for mask, frame in zip(masks, frames, strict=True)])

        coarse = masks[:, ::4, ::4]
        areas, room = coarse.sum((1, 2)), frames[:, ::4, ::4].sum((1, 2))
        twins = overlaps(*[torch.from_numpy(coarse)] * 2).numpy() > SAME
        twins &= names != names[:, None]
        ahead = np.array([self.kinds.get(name) in IN_FRONT for name in names])
        solid, people = np.isin(names, list(self.solid)), np.isin(names, ["person"])
        # Of two names for one thing, a person's is nearly always the right one.
        failed = twins.any(1) & ~people & ~solid
        failed |= (room > LARGE * coarse[0].size) & (areas < SCRAP * room) & ~solid
        unsure = {
            name
            for name in names[failed]
            if np.average(failed[names == name], weights=room[names == name] + 1) > TOLERATED
        }
        unsure |= {name for name, count in Counter(names).items() if count >= CROWD}

        mended = list(masks)
        for index in np.flatnonzero(solid):
            others = names != names[index]
            inside = (coarse & frames[index, ::4, ::4]).sum((1, 2))
            held = others & ~ahead & (inside > HELD * areas)
            whole = _hull(masks[index] | masks[held].any(0))
            mended[index] = whole & frames[index] & ~masks[others & ahead].any(0)
        kept = [(str(n), m) for n, m in zip(names, mended, strict=True) if n not in unsure]
        return Labels(kept, unsure=set(map(str, unsure)))


def _frame(box: Boxed, shape: tuple[int, ...]) -> Region:
    x0, y0, x1, y1 = np.rint(np.clip(box.corners, 0, 1) * (shape[::-1] * 2)).astype(int)
    frame = np.zeros(shape, bool)
    frame[y0:y1, x0:x1] = True
    return frame


def _filled(mask: Region, frame: Region) -> Region:
    side = min(frame.sum() ** 0.5, WIDEST * max(frame.shape))
    grow, shrink = (2 * round(share * side) + 1 for share in (GROW, SHRINK))
    return np.asarray(ndimage.minimum_filter(ndimage.maximum_filter(mask, grow), shrink) & frame)


def _hull(region: Region) -> Region:
    rim = np.argwhere(region & ~ndimage.binary_erosion(region))[:, ::-1]
    if len(rim) < 3:
        return region
    corners = rim[ConvexHull(rim, qhull_options="QJ").vertices]  # QJ copes with a straight line.
    picture = Image.fromarray(region)
    ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), 1)
    return np.asarray(picture)
