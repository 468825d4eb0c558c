"""The options that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

import textsod

if TYPE_CHECKING:
    from textsod.pipeline import Pipeline

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def add_command(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    """A sub-command whose summary shows both in the list of commands and in its own help."""
    return commands.add_parser(name, help=summary, description=summary)


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    """Which weights."""
    parser.add_argument(
        "--checkpoint", default="default", help="a shipped name, a folder or a hub id"
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    """Where the model runs."""
    parser.add_argument("--device", help="such as cpu or cuda (default: CUDA if there is one)")


def add_cache(parser: argparse.ArgumentParser) -> None:
    """Where frozen features are kept."""
    parser.add_argument(
        "--cache", type=Path, default=user_cache_path("textsod") / "features",
        help="for frozen features, 2 MB a photo",
    )  # fmt: skip


def add_model(parser: argparse.ArgumentParser) -> None:
    """All that `load_pipeline` reads."""
    add_checkpoint(parser)
    add_device(parser)
    parser.add_argument(
        "--precision", default="auto", help="fp32, bf16, fp16 or int8 (default: by the hardware)"
    )


def load_pipeline(options: argparse.Namespace) -> Pipeline:
    """The pipeline that the options name."""
    return textsod.Pipeline.from_pretrained(
        options.checkpoint, device=options.device, precision=options.precision
    )


def positive(text: str) -> int:
    """An argparse type for counts."""
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number
