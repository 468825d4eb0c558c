"""`textsod download`: everything that later runs would fetch or compile."""

import argparse

from textsod.commands.options import Commands, add_command, add_model, load_pipeline


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "download", "Fetch and compile the encoders, to work offline.")
    add_model(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Download and compile what isn't cached."""
    load_pipeline(options).warm_up()
    print(f"The {options.checkpoint} checkpoint is ready, and needs no network from now on.")
