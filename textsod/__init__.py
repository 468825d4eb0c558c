"""Give it a photo and a few words, and get a mask or cut-out of what was meant."""

from importlib import import_module
from typing import TYPE_CHECKING

from psod_core.errors import CheckpointError, DownloadError, InputError

if TYPE_CHECKING:
    from psod_core.candidate import Candidate
    from textsod.pipeline import Pipeline, segment
    from textsod.result import Result
    from textsod.scene import Scene

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "CheckpointError",
    "DownloadError",
    "InputError",
    "Pipeline",
    "Result",
    "Scene",
    "segment",
]

# These import torch, which takes seconds that `textsod --help` shouldn't.
_LAZY = {
    "Pipeline": "pipeline",
    "segment": "pipeline",
    "Candidate": "result",
    "Result": "result",
    "Scene": "scene",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'textsod' has no attribute {name!r}")
    return getattr(import_module(f"textsod.{_LAZY[name]}"), name)
