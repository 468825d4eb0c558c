"""A contact sheet of the worst cases, to look at before trusting a mean."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from textsod.evaluation.text import Answer
from textsod.files import write_atomically
from textsod.images import load_photo
from textsod.pipeline import Pipeline

COLUMNS, ROWS, CELL = 6, 5, 256
# By 2 × predicted + true: neither, missed, wrong, right.
TINTS = np.array([[0, 0, 0], [0, 90, 255], [255, 0, 0], [0, 255, 0]])


def write_sheet(pipeline: Pipeline, answers: Sequence[Answer], path: Path) -> None:
    """Draw the best guess for the lowest Names pairs: right in green, wrong red, missed blue."""
    worst = sorted((a for a in answers if a.figure == "names"), key=lambda a: a.iou)
    sheet = Image.new("RGB", (COLUMNS * CELL, ROWS * CELL))
    for place, answer in enumerate(worst[: COLUMNS * ROWS]):
        guess = pipeline.segment(answer.sample.path, [answer.name], threshold=0).mask > 0.5
        tint = TINTS[2 * guess + (answer.sample.regions[answer.name]() > 127)]
        picture = (0.6 * load_photo(answer.sample.path).rgb + 0.4 * tint).astype(np.uint8)
        cell = ImageOps.pad(Image.fromarray(picture), (CELL, CELL))
        caption = f"{answer.name}: {f'{answer.iou:.2f}' if answer.found else 'not found'}"
        ImageDraw.Draw(cell).text(
            (4, 2), caption, font_size=15, stroke_width=2, stroke_fill="black"
        )
        sheet.paste(cell, (place % COLUMNS * CELL, place // COLUMNS * CELL))
    sheet.save(
        buffer := io.BytesIO(), Image.registered_extensions().get(path.suffix.lower(), "PNG")
    )
    write_atomically(path, buffer.getvalue())
