"""`textsod train`: data and a recipe in, a checkpoint out."""

import argparse
from dataclasses import replace
from pathlib import Path

from psod_core.errors import InputError
from textsod.commands.options import Commands, add_cache, add_command, add_device, positive


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train", "Train a checkpoint, or fine-tune one on your photos.")
    parser.epilog = "After an interruption, the same command goes on from where it stopped."
    parser.add_argument(
        "data", nargs="*", type=Path,
        help="a folder with images/ and masks/, flat or in named groups, COCO JSON, or masks.csv",
    )  # fmt: skip
    parser.add_argument("-o", "--output", type=Path, required=True, help="the checkpoint's folder")
    parser.add_argument(
        "--part", choices=["text", "psod", "edges"], help="what to train (default: text)"
    )
    parser.add_argument("--base", help="the checkpoint to take the other parts from")
    parser.add_argument("--init", help="a checkpoint to fine-tune, such as default")
    parser.add_argument("--prompt", help="what the masks of a flat folder show")
    parser.add_argument("--config", type=Path, help="a recipe in TOML; other options override it")
    parser.add_argument("--root", type=Path, help="the folder that the recipe's data is in")
    parser.add_argument("--steps", type=positive, help="default: by the number of photos")
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--leave-out", metavar="NAMES", help="classes never to train on, such as 'dog, teddy bear'"
    )
    add_cache(parser)
    add_device(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    """Train."""
    from textsod.training.recipe import Recipe, Source, read_recipe
    from textsod.training.trainer import train

    recipe = read_recipe(options.config, options.root) if options.config else Recipe()
    given = {key: getattr(options, key) for key in ("part", "base", "init", "steps", "seed")}
    given["data"] = [Source(path, options.prompt) for path in options.data] or None
    recipe = replace(recipe, **{key: value for key, value in given.items() if value is not None})
    if options.leave_out:
        names = [name.strip() for name in options.leave_out.split(",")]
        recipe = replace(recipe, wording=replace(recipe.wording, left_out=names))
    if not recipe.data:
        raise InputError("there is nothing to train on: name a folder, a COCO file or a --config")
    print(f"Frozen features are kept in {options.cache}")
    train(recipe, options.output, options.cache, options.device)
