"""`textsod export`: a checkpoint as ONNX graphs."""

import argparse
from pathlib import Path

from textsod.commands.options import Commands, add_checkpoint, add_command


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "export", "Write the model as ONNX, for other runtimes.")
    parser.add_argument("-o", "--output", type=Path, default=Path("textsod-onnx"), help="a folder")
    add_checkpoint(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Export."""
    from textsod.checkpoint import Checkpoint
    from textsod.export import export

    export(Checkpoint.load(options.checkpoint), options.output)
    print(f"The graphs are in {options.output}")
