"""`textsod eval`: accuracy figures."""

from textsod.commands.evaluate import benchmarks, figures
from textsod.commands.options import Commands, add_command


def register(commands: Commands) -> None:
    """Add the command, and each kind of evaluation."""
    parser = add_command(commands, "eval", "Measure accuracy.")
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    benchmarks.register(kinds)
    figures.register(kinds)
