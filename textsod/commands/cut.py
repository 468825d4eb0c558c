"""`textsod cut`: photos in; cut-outs, masks or overlays out."""

import argparse

from textsod.commands.options import Commands, add_command, add_model


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "cut", "Cut what the text names out of photos.")
    parser.epilog = (
        "Exit status: 0 if anything was found, 1 if nothing was (and no picture is written), "
        "2 if anything went wrong."
    )
    add = parser.add_argument
    add("photos", nargs="*", help="files, folders, globs, or - for standard input")
    add(
        "-t", "--text", action="append",
        help='what to find; commas or "and" give several labels (default: the most salient thing)',
    )  # fmt: skip
    add("--manifest", metavar="CSV", help="a table with the columns photo and prompt")
    add("--common", action="store_true", help="find what the photos have in common")

    add = parser.add_argument_group("choosing").add_argument
    add("--exclude", action="append", metavar="TEXT", help="what to leave out")
    add("--box", type=numbers, metavar="X0,Y0,X1,Y1", help="where it is, in pixels")
    add("--point", type=numbers, action="append", metavar="X,Y", help="a pixel that is wanted")
    add("--not-point", type=numbers, action="append", metavar="X,Y", help="a pixel that isn't")
    add("--select", choices=["all", "winner"], help="of several labels (default: all)")
    add("--threshold", type=float, help="the score that counts as found, 0 to 1")
    add("--min-quality", type=float, help="drop candidates whose quality is lower, 0 to 1")

    output = parser.add_argument_group("output")
    add, kinds = output.add_argument, output.add_mutually_exclusive_group()
    add(
        "-o", "--output",
        help="a file, a folder, or - for standard output (default: PHOTO.cutout.png beside it)",
    )  # fmt: skip
    for kind, what in (("mask", "the mask"), ("overlay", "the photo with the mask tinted")):
        kinds.add_argument(
            f"--{kind}", dest="kind", action="store_const", const=kind, help=f"write {what}"
        )
    kinds.add_argument("--background", help="put the cut-out on a colour, a photo, or blur")
    add("--crop", action="store_true", help="crop to the subject")
    add("--invert", action="store_true", help="keep everything else")
    add(
        "--format",
        choices=["png", "webp", "tif", "jpg"],
        help="where -o doesn't say (default: png)",
    )
    add("--all", action="store_true", help="also write every candidate, and their scores as JSON")
    add("--json", action="store_true", help="print each result, with its box and COCO run lengths")
    add("--log", metavar="FILE", help="a row for each photo (default: textsod.jsonl, for several)")
    add_model(parser)
    parser.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    parser.set_defaults(run=run, kind="cutout")


def numbers(text: str) -> tuple[float, ...]:
    """An argparse type for coordinates."""
    return tuple(float(number) for number in text.split(","))


def run(options: argparse.Namespace) -> int:
    """The exit status."""
    from textsod.commands.cutting import cut

    return cut(options)
