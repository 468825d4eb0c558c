"""The command line. Each command imports what it needs only when it runs."""

import argparse
import ctypes
import gc
import platform
import sys
import traceback
from collections.abc import Sequence

from textsod import InputError, __version__
from textsod.commands import (
    bench,
    cut,
    download,
    evaluate,
    export,
    label,
    serve,
    stand_ins,
    train,
)

M_ARENA_MAX = -8  # From glibc's malloc.h.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. As in grep, the status is 0 for found, 1 for not found and 2 for an error."""
    parser = argparse.ArgumentParser(
        prog="textsod", description="Cut out of a photo whatever a few words name."
    )
    parser.add_argument("--version", action="version", version=f"textsod {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (cut, serve, download, export, train, label, stand_ins, evaluate, bench):
        command.register(commands)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options) or 0)
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError) as error:
        print(f"textsod: {error}", file=sys.stderr)
    except Exception:  # Python's own status for these is 1, which here means "not found".
        traceback.print_exc()
    return 2


def program() -> int:
    """`main`, in a process that is ours alone."""
    # Importing torch makes a million objects that never die. Sweeping them, then and at exit,
    # would take a fifth of a short run.
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        # One heap for all threads. Each would otherwise keep its own peak, and fault it in anew.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    try:
        return main()
    finally:
        if "triton" not in sys.modules:  # It would report each of its objects as a leak.
            gc.freeze()
