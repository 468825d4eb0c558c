"""Where `textsod cut` puts a result, and in what form."""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from psod_core.errors import InputError
from psod_core.files import write_atomically

if TYPE_CHECKING:
    from textsod import Candidate, Result

PIPE = "-"
# Formats that keep transparency, with what each needs to keep every pixel too.
FORMATS: dict[str, tuple[str, dict[str, object]]] = {
    ".png": ("PNG", {"compress_level": 3}),
    ".webp": ("WEBP", {"lossless": True}),
    ".tif": ("TIFF", {"compression": "tiff_deflate"}),
    ".tiff": ("TIFF", {"compression": "tiff_deflate"}),
}
MASK_FORMATS = FORMATS | {
    ".bmp": ("BMP", {}),
    ".jpg": ("JPEG", {"quality": 95}),
    ".jpeg": ("JPEG", {"quality": 95}),
}
JSON_FORMAT = 1


def default_name(photo: Path, options: argparse.Namespace) -> str:
    """The photo's own ending stays in the name, so that a.jpg and a.png don't collide."""
    return f"{photo.name}.{'mask' if options.mask else 'cutout'}.png"


def destination(options: argparse.Namespace) -> Path | None:
    """Where one photo's picture goes. None is standard output."""
    piped = options.photo == PIPE
    if options.output == PIPE or (piped and options.output is None):
        reasons = {
            "--json uses standard output": options.json,
            "--all writes several files": options.all,
            "standard output is a terminal": sys.stdout.isatty(),
        }
        for reason in filter(reasons.get, reasons):
            raise InputError(f"{reason}: name a file for the picture with -o")
        return None
    photo = Path("photo" if piped else options.photo)
    output = Path(options.output or photo.parent)
    if output.is_dir() or not options.output or options.output.endswith(("/", "\\")):
        output /= default_name(photo, options)
    formats = MASK_FORMATS if options.mask else FORMATS
    if _ending(output) not in formats:
        need = "" if options.mask else "a cut-out needs transparency, so "
        raise InputError(f"can't write {output}: {need}end its name in one of {', '.join(formats)}")
    _spare(photo, [] if piped else [output])
    return output


def write(result: "Result", photo: Path, output: Path | None, options: argparse.Namespace) -> None:
    """Write the pictures, if anything was found, and say what happened."""
    files: list[Path | None] = [None] * len(result.candidates)
    if output and options.all:
        files = [output.with_stem(f"{output.stem}.{n}") for n in range(1, len(files) + 1)]
        _spare(photo, files)
    summary = _summary(result, photo, output, files)
    if result.found:
        _save(result, output, options.mask)
    if result.found and output and options.all:
        for candidate, file in zip(result.candidates, files, strict=True):
            _save(candidate, file, options.mask)
        write_atomically(Path(f"{output}.json"), json.dumps(summary, indent=2).encode())

    name = result.label or ", ".join(result.scores) or "salient object"
    if options.json:
        print(json.dumps(summary), flush=True)
    elif not result.found:
        advice = "" if options.common else "; --threshold 0 gives the best guess"
        print(f"{name}: not found in {photo} (score {result.score:.2f}){advice}", file=sys.stderr)
    else:
        print(f"{name} (score {result.score:.2f}): {output or 'standard output'}", file=sys.stderr)
        for row in summary["candidates"] if options.all else []:
            match = "" if row["match"] is None else f", match {row['match']:.2f}"
            print(f"  quality {row['quality']:.2f}{match}: {row['output']}", file=sys.stderr)


def _summary(
    result: "Result", photo: Path, output: Path | None, files: list[Path | None]
) -> dict[str, Any]:
    height, width = result.mask.shape
    return {
        "format": JSON_FORMAT,
        "photo": str(photo),
        "found": result.found,
        "label": result.label,
        "score": result.score,
        "scores": dict(result.scores),
        "width": width,
        "height": height,
        "output": str(output) if result.found else None,
        "candidates": [
            {"label": c.label, "quality": c.quality, "match": c.match, "output": file and str(file)}
            for c, file in zip(result.candidates, files, strict=True)
        ],
    }


def _ending(output: Path | None) -> str:
    return ".png" if output is None or output.is_char_device() else output.suffix.lower()


def _spare(photo: Path, outputs: list[Path | None]) -> None:
    for output in outputs:
        if output and output.exists() and photo.exists() and output.samefile(photo):
            raise InputError(f"{output} is the photo itself: choose another name with -o")


def _save(answer: "Result | Candidate", output: Path | None, as_mask: bool) -> None:
    from PIL import Image

    from psod_core.images import to_bytes

    picture = Image.fromarray(to_bytes(answer.mask)) if as_mask else answer.cutout()
    kind, settings = MASK_FORMATS[_ending(output)]
    profile = picture.info.get("icc_profile")
    picture.save(buffer := io.BytesIO(), kind, icc_profile=profile, **settings)
    if output:
        write_atomically(output, buffer.getvalue())
    else:
        sys.stdout.buffer.write(buffer.getvalue())
        sys.stdout.buffer.flush()
