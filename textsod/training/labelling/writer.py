"""Writing a COCO file photo by photo, so that an interrupted run goes on where it stopped."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.images import load_photo
from psod_core.photo import Photo
from psod_core.records import digest

Instance = tuple[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class Labels:
    """What a teacher makes of one photo."""

    instances: Sequence[Instance]
    absent: Collection[str] | None = None  # None for every other name in the file.
    unsure: Collection[str] = ()  # Names that may be there, but have no mask to trust.


class Job(NamedTuple):
    """A photo and its teacher, which gives None to leave the photo out."""

    path: Path
    label: Callable[[Photo], Labels | None]
    settings: object  # What else the labels depend on.


def write_coco(jobs: Sequence[Job], kinds: Mapping[str, str], out: Path) -> int:
    """Returns how many photos were kept. `kinds` has names with their supercategories."""
    parts, records = out.with_name(f".{out.name}.parts"), []
    for job in tqdm(jobs, "Labelling", unit="photo"):
        part = parts / digest(job.path.read_bytes() + repr(job.settings).encode())
        if not part.exists():
            write_atomically(part, json.dumps(_record(job)).encode())
        if record := json.loads(part.read_bytes()):
            name = Path(os.path.relpath(job.path, out.parent)).as_posix()
            records.append({"file_name": name, **record})
    if records:
        write_atomically(out, json.dumps(_joined(records, kinds)).encode())
    shutil.rmtree(parts)
    if not records:
        raise InputError(f"none of the {len(jobs)} photos got a label that is good enough to keep")
    return len(records)


def _record(job: Job) -> dict[str, Any] | None:
    photo = load_photo(job.path)
    if (labels := job.label(photo)) is None:
        return None
    runs = [(name, rle.encode(np.asfortranarray(mask))) for name, mask in labels.instances]
    # LVIS's keys, for photos that weren't searched for every name.
    lists = {"neg_category_ids": labels.absent, "not_exhaustive_category_ids": labels.unsure}
    return {
        "height": photo.shape[0],
        "width": photo.shape[1],
        "masks": [(name, {**run, "counts": run["counts"].decode()}) for name, run in runs],
        "lists": {key: sorted(names) for key, names in lists.items() if names is not None},
    }


def _joined(records: list[dict[str, Any]], kinds: Mapping[str, str]) -> dict[str, Any]:
    ids = {name: number for number, name in enumerate(kinds)}
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(records):
        for key, names in record.pop("lists").items():
            record[key] = [ids.setdefault(name, len(ids)) for name in names]
        for name, runs in record.pop("masks"):
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": ids.setdefault(name, len(ids)),
                    "segmentation": runs,
                }
            )
    return {
        "images": [{"id": number, **record} for number, record in enumerate(records)],
        "annotations": annotations,
        "categories": [
            {"id": number, "name": name, "supercategory": kinds.get(name, "")}
            for name, number in ids.items()
        ],
    }
