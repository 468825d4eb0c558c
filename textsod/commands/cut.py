"""`textsod cut`: a photo, or a group of photos, in; cut-outs or masks out."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

from psod_core.errors import InputError
from textsod.commands.options import Commands, add_command, add_model, load_pipeline
from textsod.commands.outputs import PIPE, default_name, destination, write

OWN_OUTPUT = re.compile(r"\.\w+\.(cutout|mask)(\.\d+)?\.png$")


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "cut", "Cut what the text names out of a photo.")
    parser.epilog = "Exit status: 0 if found, 1 if not (and no picture is written), 2 on an error."
    add = parser.add_argument
    add("photo", help="a file, - for standard input, or a folder with --common")
    add(
        "-t", "--text", action="append",
        help="what to find; commas give several labels (default: the most salient thing)",
    )  # fmt: skip
    add(
        "-o", "--output",
        help="a file, a folder, or - for standard output (default: PHOTO.cutout.png beside it)",
    )  # fmt: skip
    add("--mask", action="store_true", help="write the mask, not the cut-out")
    add("--all", action="store_true", help="also write every candidate, and their scores as JSON")
    add("--json", action="store_true", help="print the result")
    add("--common", action="store_true", help="find what a folder's photos have in common")
    add("--exclude", action="append", metavar="TEXT", help="what to leave out")
    add("--box", type=numbers, metavar="X0,Y0,X1,Y1", help="where it is, in pixels")
    add("--point", type=numbers, action="append", metavar="X,Y", help="a pixel that is wanted")
    add("--not-point", type=numbers, action="append", metavar="X,Y", help="a pixel that isn't")
    add("--select", choices=["all", "winner"], help="of several labels (default: all)")
    add("--threshold", type=float, help="the score that counts as found, 0 to 1")
    add("--min-quality", type=float, help="drop candidates whose quality is lower, 0 to 1")
    add_model(parser)
    parser.set_defaults(run=run)


def numbers(text: str) -> tuple[float, ...]:
    """An argparse type for coordinates."""
    return tuple(float(number) for number in text.split(","))


def run(options: argparse.Namespace) -> int:
    """0 if anything was found, 1 if nothing was."""
    text = ",".join(options.text or [])
    clicks = {True: options.point or [], False: options.not_point or []}
    if any(len(point) != 2 for points in clicks.values() for point in points):
        raise InputError("a point is two numbers, X,Y")
    keywords: dict[str, Any] = {
        "exclude": ",".join(options.exclude or []) or None,
        "points": [(*point, this) for this, points in clicks.items() for point in points] or None,
        **{key: getattr(options, key) for key in ("box", "select", "threshold", "min_quality")},
    }
    keywords = {key: value for key, value in keywords.items() if value is not None}
    photo = Path(options.photo)
    if options.common:
        if keywords:
            raise InputError(f"--common doesn't take {', '.join(keywords)}: cut one photo for that")
        return _group(photo, text, options)
    if options.photo != PIPE and photo.is_dir():
        raise InputError(f"{photo} is a folder: name one photo, or add --common")
    output = destination(options)
    image = sys.stdin.buffer.read() if options.photo == PIPE else photo
    result = load_pipeline(options).segment(image, text, **keywords)
    write(result, photo, output, options)
    return 0 if result.found else 1


def _group(folder: Path, text: str, options: argparse.Namespace) -> int:
    from textsod.datasets import pictures

    out = Path(options.output or folder)
    if not folder.is_dir() or options.output == PIPE or out.is_file():
        raise InputError("--common takes a folder of photos, and writes to a folder")
    photos = [path for path in pictures(folder) if not OWN_OUTPUT.search(path.name)]
    if not photos:
        raise InputError(f"{folder} holds no photos")
    found = False
    for photo, result in zip(photos, load_pipeline(options).iter_group(photos, text), strict=True):
        output = out / photo.parent.relative_to(folder) / default_name(photo, options)
        write(result, photo, output, options)
        found |= result.found
    return 0 if found else 1
