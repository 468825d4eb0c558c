"""`textsod from-yolo`: YOLO labels to the COCO JSON that training reads."""

import argparse
from pathlib import Path

from textsod.commands.options import Commands, add_command


def register(commands: Commands) -> None:
    """Add the command."""
    summary = "Turn YOLO polygons, or boxes (through SAM 2.1), into masks to train on."
    parser = add_command(commands, "from-yolo", summary)
    parser.add_argument("folder", type=Path, help="holds images/ and labels/; gets instances.json")
    parser.add_argument(
        "--classes", type=Path, required=True,
        help="a text file with a name on each line, or a COCO JSON file with the same categories",
    )  # fmt: skip
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Convert."""
    from textsod.training.yolo import convert, read_categories

    folder, out = options.folder, options.folder / "instances.json"
    convert(folder / "images", folder / "labels", read_categories(options.classes), out)
    print(f"Wrote {out}")
