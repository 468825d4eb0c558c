"""`textsod stand-ins`: alternatives and rated masks, from ordinary labels."""

import argparse
from pathlib import Path

from textsod.commands.options import Commands, add_command


def register(commands: Commands) -> None:
    """Add the command."""
    summary = "Make model-labelled alternatives and rated masks, to train PSOD and MQP on."
    parser = add_command(commands, "stand-ins", summary)
    parser.add_argument("data", type=Path, nargs="+", help="saliency masks, or COCO instances")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    parser.add_argument("--damaged", type=int, default=2, help="masks for each photo (default: 2)")
    parser.add_argument("--pasted", type=int, default=0, help="photos with a second object added")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Write them."""
    from textsod.datasets import read_dataset
    from textsod.training.stand_ins.writer import write_stand_ins

    samples = [sample for path in options.data for sample in read_dataset(path)]
    count = write_stand_ins(
        samples, options.output, max(options.damaged, 0), max(options.pasted, 0)
    )
    print(f"Wrote masks for {count} photos to {options.output}")
