"""YOLO labels to COCO JSON. Polygons carry over, and SAM 2.1 turns each box into a mask."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pycocotools import mask as rle
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.photo import Photo
from textsod.datasets import pictures
from textsod.training.labelling.boxes import Boxed, BoxTeacher
from textsod.training.labelling.writer import Job, Labels


def read_classes(path: Path) -> dict[str, str]:
    """Names in YOLO's order with their supercategories, from a COCO file or one on each line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            categories = sorted(json.loads(text)["categories"], key=lambda entry: entry["id"])
            pairs = [(entry["name"], entry.get("supercategory") or "") for entry in categories]
        else:
            pairs = [(line.strip(), "") for line in text.rstrip().splitlines()]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} isn't UTF-8 text or COCO JSON ({error})") from error
    names = [name for name, _ in pairs]
    for number, name in enumerate(names):
        if not name or name in names[:number]:
            raise InputError(
                f"{path}, line {number + 1} is blank or repeats a name: lines are class numbers"
            )
    return dict(pairs)


def yolo_jobs(images: Path, labels: Path, teacher: BoxTeacher) -> list[Job]:
    """For the photos under `images` that have a label file."""
    by_stem = {path.stem: path for path in labels.rglob("*.txt")}
    photos, jobs = pictures(images), []
    if not any(path.stem in by_stem for path in photos):
        raise InputError(f"no photo under {images} has a label file under {labels}")
    for path in photos:
        mirrored = labels / path.relative_to(images).with_suffix(".txt")
        if file := mirrored if mirrored.exists() else by_stem.get(path.stem):
            jobs.append(Job(path, partial(_label, file, teacher), (file.read_bytes(), teacher)))
        else:
            tqdm.write(f"{path} has no label file, and is left out")
    return jobs


def _label(file: Path, teacher: BoxTeacher, photo: Photo) -> Labels:
    names, (height, width) = list(teacher.kinds), photo.shape
    boxes, drawn = [], []
    for number, line in enumerate(file.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
        if index not in range(len(names)) or len(values) < 4 or len(values) % 2:
            raise InputError(
                f"{file}, line {number}: expected a class below {len(names)}, then a box or polygon"
            )
        name, points = names[int(index)], np.reshape(values, (-1, 2))
        if len(points) == 2:
            centre, size = points
            boxes.append(Boxed(name, [*centre - size / 2, *centre + size / 2]))
        else:
            runs = rle.frPyObjects([(points * (width, height)).ravel().tolist()], height, width)
            drawn.append((name, rle.decode(runs[0]) > 0))
    labels = teacher(photo.rgb, boxes)
    return replace(labels, instances=[*labels.instances, *drawn])
