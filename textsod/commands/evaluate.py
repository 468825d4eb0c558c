"""`textsod eval`: accuracy figures."""

import argparse
import json
from pathlib import Path

from textsod.commands.options import Commands, add_command, add_model, load_pipeline


def register(commands: Commands) -> None:
    """Add the command."""
    kinds = add_command(commands, "eval", "Measure accuracy.").add_subparsers(
        required=True, metavar="KIND"
    )
    parser = add_command(
        kinds, "text", "How well words find things, and don't find what is absent."
    )
    parser.add_argument("data", type=Path, help="a COCO JSON file, or a folder with some")
    parser.add_argument("--languages", action="store_true", help="prompt in other languages too")
    parser.add_argument("--agreement", action="store_true", help="compare the masks with fp32's")
    parser.add_argument("--sheet", type=Path, help="write a contact sheet of the worst cases here")
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    add_model(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Evaluate."""
    from textsod.datasets import read_dataset
    from textsod.evaluation.sheet import write_sheet
    from textsod.evaluation.text import ask, summarise

    samples, pipeline = read_dataset(options.data), load_pipeline(options)
    exact = argparse.Namespace(**{**vars(options), "precision": "fp32"})
    answers = ask(
        pipeline, samples, options.languages, load_pipeline(exact) if options.agreement else None
    )
    figures = summarise(answers)
    if options.json:
        rows = {name: figure._asdict() for name, figure in figures.items()}
        print(
            json.dumps(
                {
                    "format": 1,
                    "photos": len(samples),
                    "precision": pipeline.precision,
                    "figures": rows,
                }
            )
        )
    else:
        print(f"{len(samples)} photos, {pipeline.precision} on {pipeline.device}")
        for name, figure in figures.items():
            print(f"{name:<28}{figure.value:>7.3f}{figure.pairs:>7} pairs")
    if options.sheet:
        write_sheet(pipeline, answers, options.sheet)
