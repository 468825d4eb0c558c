"""Labelled photos on disk. docs/training.md describes the layouts."""

from pathlib import Path

from psod_core.errors import InputError
from textsod.datasets.coco import find_coco, read_coco
from textsod.datasets.folders import pictures, read_folders
from textsod.datasets.parsing import NAMES, read_parsing
from textsod.datasets.sample import Mask, Sample
from textsod.datasets.table import TABLE, read_table

__all__ = ["Mask", "Sample", "pictures", "read_dataset"]


def read_dataset(path: Path, prompt: str | None = None) -> list[Sample]:
    """Read any supported layout. `prompt` names the masks that no group or WordNet id names."""
    if not path.exists():
        raise InputError(f"{path} doesn't exist")
    if path.is_file():
        samples = read_coco(path) if path.suffix.lower() == ".json" else read_table(path)
    elif (path / TABLE).is_file():
        samples = read_table(path / TABLE)
    elif (path / NAMES).is_file():
        samples = read_parsing(path)
    else:
        samples = read_folders(path, prompt) or find_coco(path)
    if not samples:
        raise InputError(
            f"{path} has no labelled photos: expected images/ beside masks/, rows in {TABLE}, "
            "or a COCO file named instances*.json or *annotations*.json"
        )
    return samples
