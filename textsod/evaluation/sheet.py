"""A contact sheet of the worst cases, to look at before trusting a mean."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from psod_core.files import write_atomically
from psod_core.images import ImageLike, load_photo
from textsod.evaluation.metrics import Region

COLUMNS, CELLS, SIDE = 6, 30, 256
# By 2 × predicted + true: neither, missed, wrong, right.
TINTS = np.array([[0, 0, 0], [0, 90, 255], [255, 0, 0], [0, 255, 0]], np.uint8)


class Cell(NamedTuple):
    """One small picture, and what is written on it."""

    picture: Image.Image
    caption: str

    @classmethod
    def of(cls, photo: ImageLike, guess: Region, truth: Region, caption: str) -> Cell:
        """Right in green, wrong in red, missed in blue."""
        tint = Image.fromarray(TINTS[2 * guess + truth])
        picture = Image.fromarray(load_photo(photo).rgb).resize(tint.size)
        return cls(ImageOps.pad(Image.blend(picture, tint, 0.4), (SIDE, SIDE)), caption)


def write_sheet(cells: Sequence[Cell], path: Path) -> None:
    """In the format that the name's ending asks for."""
    sheet = Image.new("RGB", (COLUMNS * SIDE, max(-(-len(cells) // COLUMNS), 1) * SIDE))
    for place, (picture, caption) in enumerate(cells):
        draw = ImageDraw.Draw(picture)
        draw.text((4, 2), caption, font_size=15, stroke_width=2, stroke_fill="black")
        sheet.paste(picture, (place % COLUMNS * SIDE, place // COLUMNS * SIDE))
    kind = Image.registered_extensions().get(path.suffix.lower(), "PNG")
    sheet.save(buffer := io.BytesIO(), kind)
    write_atomically(path, buffer.getvalue())
