"""YOLO labels to COCO JSON. Polygons carry over, and SAM 2.1 turns each box into a mask."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.images import load_photo
from psod_core.precision import CPU, choose_precision
from psod_core.records import digest
from textsod.datasets import pictures
from textsod.training.sam import box_masks

# Four times as fast as SAM's own 1024 px, and finer than the masks that training reads.
TEACHER_SIZE = 448


def _box_masks(photo: Image.Image, boxes: list[list[float]]) -> list[Any]:
    """Run-length masks for boxes given as (centre x, centre y, width, height) in [0, 1]."""
    centres, sizes = np.hsplit(np.array(boxes) * (photo.size * 2), 2)
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).tolist()
    with torch.autocast("cpu", enabled=choose_precision("auto", CPU) == "bf16"):
        masks = box_masks(photo, corners, TEACHER_SIZE)
    return [rle.encode(np.asfortranarray(mask)) for mask in masks]


def _label(path: Path, labels: Path, classes: int) -> dict[str, Any]:
    photo = Image.fromarray(load_photo(path).rgb)
    boxes: list[tuple[int, list[float]]] = []
    polygons: list[tuple[int, list[float]]] = []
    for number, line in enumerate(labels.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.split())
        except ValueError as error:
            raise InputError(f"{labels}, line {number}: {error}") from error
        if index not in range(classes) or len(values) < 4 or len(values) % 2:
            raise InputError(
                f"{labels}, line {number}: expected a class below {classes}, then a box or polygon"
            )
        (boxes if len(values) == 4 else polygons).append((int(index), values))
    masks = _box_masks(photo, [box for _, box in boxes]) if boxes else []
    for _, points in polygons:
        outline = (np.reshape(points, (-1, 2)) * photo.size).ravel().tolist()
        masks += rle.frPyObjects([outline], photo.height, photo.width)
    objects = [
        {"class": index, "size": mask["size"], "counts": mask["counts"].decode()}
        for (index, _), mask in zip(boxes + polygons, masks, strict=True)
    ]
    return {"width": photo.width, "height": photo.height, "objects": objects}


def read_categories(path: Path) -> list[dict[str, Any]]:
    """COCO categories in YOLO's order, from a COCO file or from a name on each line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            return sorted(json.loads(text)["categories"], key=lambda category: category["id"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} isn't UTF-8 text or COCO JSON ({error})") from error
    names = [line.strip() for line in text.rstrip().splitlines()]
    if "" in names:
        raise InputError(f"{path}, line {names.index('') + 1} is blank: lines are class numbers")
    return [{"id": number, "name": name} for number, name in enumerate(names)]


def convert(images: Path, labels: Path, categories: list[dict[str, Any]], out: Path) -> None:
    """Write `out` for the photos under `images`. An interrupted run goes on where it stopped."""
    if out.exists():
        raise InputError(f"{out} already exists: move or delete it")
    by_stem = {path.stem: path for path in labels.rglob("*.txt")}
    photos = pictures(images)
    if not any(path.stem in by_stem for path in photos):
        raise InputError(f"no photo under {images} has a label file under {labels}")
    parts = out.with_name(f".{out.name}.parts")
    coco: dict[str, list[dict[str, Any]]] = {"images": [], "annotations": []}
    for number, path in enumerate(tqdm(photos, "Masking", unit="photo")):
        name = path.relative_to(images)
        mirrored = labels / name.with_suffix(".txt")
        if not (file := mirrored if mirrored.exists() else by_stem.get(path.stem)):
            tqdm.write(f"{path} has no label file, and is left out")
            continue
        part = parts / digest(path.read_bytes() + file.read_bytes())
        if not part.exists():
            write_atomically(part, json.dumps(_label(path, file, len(categories))).encode())
        record = json.loads(part.read_bytes())
        for mask in record.pop("objects"):
            coco["annotations"].append(
                {
                    "id": len(coco["annotations"]),
                    "image_id": number,
                    "category_id": categories[mask.pop("class")]["id"],
                    "segmentation": mask,
                }
            )
        coco["images"].append({"id": number, "file_name": name.as_posix(), **record})
    write_atomically(out, json.dumps({**coco, "categories": categories}).encode())
    shutil.rmtree(parts)
