"""PSOD-MQP: several plausible masks of what is salient in a photo, each with a quality."""

from importlib import import_module
from typing import TYPE_CHECKING

from psod_core.errors import CheckpointError, DownloadError, InputError

if TYPE_CHECKING:
    from psod_core.pipeline import PSOD

__all__ = ["PSOD", "CheckpointError", "DownloadError", "InputError"]


def __getattr__(name: str) -> object:
    if name != "PSOD":
        raise AttributeError(f"module 'psod_core' has no attribute {name!r}")
    return import_module("psod_core.pipeline").PSOD  # It imports torch, which takes seconds.
