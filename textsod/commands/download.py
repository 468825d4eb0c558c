"""`textsod download`: everything that later runs would fetch."""

import argparse

from textsod.commands.options import Commands, add_checkpoint, add_command


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "download", "Fetch the encoders now, to work offline later.")
    add_checkpoint(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Download what isn't cached."""
    from textsod.checkpoint import Checkpoint
    from textsod.encoders import download

    download(Checkpoint.load(options.checkpoint).text.config)
    print(f"The {options.checkpoint} checkpoint is ready, and needs no network from now on.")
