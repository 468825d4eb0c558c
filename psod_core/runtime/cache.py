"""Compiled graphs on disk. A file that is damaged, or from other code or weights, is made again.

Compiling runs in a process of its own, since exporting changes torch's global state for a while,
and needs far more memory than running does.
"""

import inspect
import mmap
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor
from xxhash import xxh3_128

from psod_core import convert
from psod_core.errors import CheckpointError, DownloadError
from psod_core.files import write_atomically
from psod_core.precision import Precision
from psod_core.records import digest
from psod_core.runtime import Source, graph

SEAL = 16  # A file ends in this many bytes: a hash of the rest and of all that it was made from.
REFUSED = (
    b"refused:"  # Starts the output of a compilation that fails for a reason to show the user.
)


class CompileError(Exception):
    """A graph can't be compiled here, or can't be kept."""


def folder() -> Path:
    """Where they are kept."""
    return Path(os.environ.get("TEXTSOD_CACHE") or user_cache_path("textsod")) / "graphs"


def load(
    kind: Callable[[Any], Any], config: Source, precision: Precision, inputs: Sequence[Tensor]
) -> graph.Graph:
    """The graph of `kind(config)` for inputs like these, compiled if need be."""
    shapes = [(tuple(tensor.shape), tensor.dtype) for tensor in inputs]
    cpu = sorted(torch.cpu.get_capabilities().items()), os.environ.get("ONEDNN_MAX_CPU_ISA")
    path = folder() / f"{kind.__name__}-{precision}-{digest(repr([config, shapes, cpu]))[:12]}"
    weights = config.source.file(config.source.weights).stat()
    code = [Path(inspect.getfile(part)).read_bytes() for part in (kind, convert, graph)]
    origin = repr([graph.ov.__version__, weights.st_size, weights.st_mtime_ns, *map(digest, code)])
    if found := _read(path, origin, precision):
        return found
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not (found := _read(path, origin, precision)):  # Another process may have made it.
                print(f"textsod: compiling {kind.__name__} for this CPU, once", file=sys.stderr)
                _compile_apart(pickle.dumps((kind, config, shapes, precision, path, origin)))
    except OSError as error:
        raise CompileError(f"can't keep a compiled graph in {path.parent} ({error})") from error
    if not (found := found or _read(path, origin, precision)):
        raise CompileError(f"OpenVINO can't load {path}")
    return found


def _seal(blob: Any, origin: str) -> bytes:
    seal = xxh3_128(origin.encode())
    seal.update(blob)
    return seal.digest()


def _read(path: Path, origin: str, precision: Precision) -> graph.Graph | None:
    with suppress(OSError, ValueError, RuntimeError):
        with path.open("rb") as file:
            content = np.frombuffer(
                mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8
            )
        if _seal(blob := content[:-SEAL], origin) == content[-SEAL:].tobytes():
            tensor = graph.ov.Tensor(blob, shared_memory=True)
            compiled = graph.ov.Core().import_model(tensor, "CPU", graph.settings(precision))
            return graph.Graph(compiled, mapped)
    return None


def _compile_apart(order: bytes) -> None:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if getattr(sys, "frozen", False):  # Its executable is the application, and no interpreter.
        raise CompileError("a frozen application can't compile a graph")
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=order, capture_output=True, env=environment, check=False)
    if done.stdout.startswith(REFUSED):
        raise pickle.loads(done.stdout.removeprefix(REFUSED))
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CompileError(f"compiling a graph failed ({last or done.returncode})")


if __name__ == "__main__":
    kind, config, shapes, precision, path, origin = pickle.load(sys.stdin.buffer)
    try:
        module = kind(config)
    except (CheckpointError, DownloadError) as error:
        sys.stdout.buffer.write(REFUSED + pickle.dumps(error))
        sys.exit(1)
    inputs = [torch.zeros(shape, dtype=dtype) for shape, dtype in shapes]
    blob = graph.compile_module(module, inputs, precision).export_model().getvalue()
    write_atomically(path, blob + _seal(blob, origin))
