"""`textsod cut`: one photo in, a cut-out or mask out."""

import argparse
import io
import json
import sys
from pathlib import Path

from psod_core.errors import InputError
from textsod.commands.options import Commands, add_command, add_model, load_pipeline
from textsod.files import write_atomically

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


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "cut", "Cut what the text names out of a photo.")
    parser.epilog = "Exit status: 0 if found, 1 if not (and no picture is written), 2 on an error."
    parser.add_argument("photo", help="a file, or - for standard input")
    parser.add_argument(
        "-t", "--text", action="append",
        help="what to find; commas give several labels (default: the most salient thing)",
    )  # fmt: skip
    parser.add_argument(
        "-o", "--output",
        help="a file, a folder, or - for standard output (default: PHOTO.cutout.png beside it)",
    )  # fmt: skip
    parser.add_argument("--mask", action="store_true", help="write the mask, not the cut-out")
    parser.add_argument("--json", action="store_true", help="print the result")
    parser.add_argument(
        "--select", choices=["all", "winner"], default="all", help="of several labels"
    )
    parser.add_argument("--threshold", type=float, help="the score that counts as found, 0 to 1")
    add_model(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    """0 if anything was found, 1 if nothing was."""
    output = _output(options)
    formats = MASK_FORMATS if options.mask else FORMATS
    ending = ".png" if output is None or output.is_char_device() else output.suffix.lower()
    if ending not in formats:
        need = "" if options.mask else "a cut-out needs transparency, so "
        raise InputError(f"can't write {output}: {need}end its name in one of {', '.join(formats)}")

    import numpy as np
    from PIL import Image

    photo = sys.stdin.buffer.read() if options.photo == PIPE else Path(options.photo)
    text = ",".join(options.text or [])
    result = load_pipeline(options).segment(
        photo, text, select=options.select, threshold=options.threshold
    )
    if result.found:
        picture = (
            Image.fromarray(np.rint(result.mask * 255).astype(np.uint8))
            if options.mask
            else result.cutout()
        )
        kind, settings = formats[ending]
        picture.save(
            buffer := io.BytesIO(), kind, icc_profile=picture.info.get("icc_profile"), **settings
        )
        if output:
            write_atomically(output, buffer.getvalue())
        else:
            sys.stdout.buffer.write(buffer.getvalue())
            sys.stdout.buffer.flush()

    name = result.label or ", ".join(result.scores) or "salient object"
    if options.json:
        height, width = result.mask.shape
        summary = {
            "format": JSON_FORMAT,
            "found": result.found,
            "label": result.label,
            "score": result.score,
            "scores": dict(result.scores),
            "width": width,
            "height": height,
            "output": str(output) if result.found else None,
        }
        print(json.dumps(summary))
    elif result.found:
        print(f"{name} (score {result.score:.2f}): {output or 'standard output'}", file=sys.stderr)
    else:
        print(
            f"{name}: not found (score {result.score:.2f}); --threshold 0 gives the best guess",
            file=sys.stderr,
        )
    return 0 if result.found else 1


def _output(options: argparse.Namespace) -> Path | None:
    """Where the picture goes. None is standard output."""
    piped = options.photo == PIPE
    if options.output == PIPE or (piped and options.output is None):
        if options.json or sys.stdout.isatty():
            reason = "--json uses standard output" if options.json else "this is a terminal"
            raise InputError(f"{reason}: name a file for the picture with -o")
        return None
    photo = Path("photo" if piped else options.photo)
    if not piped and photo.is_dir():
        raise InputError(f"{photo} is a folder: name one photo")
    # The photo's own ending stays in the name, so that a.jpg and a.png don't collide.
    name = f"{photo.name}.{'mask' if options.mask else 'cutout'}.png"
    output = Path(options.output or photo.parent)
    if output.is_dir() or not options.output or options.output.endswith(("/", "\\")):
        output /= name
    if not piped and output.exists() and output.samefile(photo):
        raise InputError(f"{output} is the photo itself: choose another name with -o")
    return output
