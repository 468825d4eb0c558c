"""COCO instance JSON."""

import json
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle

from psod_core.errors import InputError
from textsod.datasets.folders import hidden
from textsod.datasets.sample import Sample


def find_coco(root: Path) -> list[Sample]:
    """Read every COCO file under a folder."""
    files = [f for f in sorted(root.rglob("*.json")) if re.search("^instances|annotations", f.name)]
    listed = [sample for file in files if not hidden(file, root) for sample in read_coco(file)]
    # Two files may list copies of one photo, which counts once.
    once = {(s.path.name, s.path.stat().st_size, *sorted(s.regions)): s for s in listed}
    return list(once.values())


def read_coco(file: Path) -> list[Sample]:
    """A crowd is part of its name's region, but is no instance."""
    try:
        coco = json.loads(file.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        kinds = {c["name"]: c.get("supercategory") or "" for c in coco["categories"]}
        if not all(isinstance(name, str) and name.strip() for name in names.values()):
            raise ValueError("a category has no name")
        shapes: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for annotation in coco["annotations"]:
            if not annotation.get("segmentation"):
                raise InputError(f"{file}: annotation {annotation.get('id')} has no segmentation")
            name = names[annotation["category_id"]]
            shapes[annotation["image_id"]][name].append(annotation)
        return [_sample(file, image, shapes[image["id"]], names, kinds) for image in coco["images"]]
    except InputError:
        raise
    except (ValueError, OverflowError, KeyError, TypeError) as error:
        raise InputError(f"{file} isn't COCO instance JSON ({error!r})") from error


def _sample(
    file: Path,
    image: dict[str, Any],
    shapes: dict[str, list[Any]],
    names: dict[Any, str],
    kinds: dict[str, str],
) -> Sample:
    """A photo was searched for every category, unless it has LVIS's lists to say otherwise."""
    size = int(image["height"]), int(image["width"])
    unsure = [names[number] for number in image.get("not_exhaustive_category_ids", ())]
    shapes = {name: parts for name, parts in shapes.items() if name not in unsure}
    if (negative := image.get("neg_category_ids")) is not None:
        absent = [names[number] for number in negative]
        kinds = {name: kinds[name] for name in [*shapes, *absent]} if absent else {}
    return Sample(
        _find_photo(file, image["file_name"]),
        {name: partial(_decode, parts, *size) for name, parts in shapes.items()},
        searched={name: kind for name, kind in kinds.items() if name not in unsure},
        instances={
            name: [partial(_decode, [part], *size) for part in parts if not part.get("iscrowd")]
            for name, parts in shapes.items()
        },
        unsure=unsure,
    )


def _find_photo(file: Path, name: str) -> Path:
    name = name.replace("\\", "/")
    here, above = file.parent, file.resolve().parent.parent
    split = file.stem.removeprefix("instances_")  # COCO's own layout: ../train2017/
    for folder in (
        here / "images",
        here,
        above / split,
        above / "images" / split,
        above / "images",
    ):
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{file} lists {name}, which isn't beside it or in {here / 'images'}")


def _decode(annotations: list[Any], height: int, width: int) -> NDArray[np.uint8]:
    runs = []
    for shape in (annotation["segmentation"] for annotation in annotations):
        if isinstance(shape, list):
            if polygons := [polygon for polygon in shape if len(polygon) >= 6]:
                runs += rle.frPyObjects(polygons, height, width)
        elif isinstance(shape["counts"], list):
            runs.append(rle.frPyObjects(shape, height, width))
        else:
            runs.append(shape)
    if not runs:
        return np.zeros((height, width), np.uint8)
    return np.ascontiguousarray(rle.decode(rle.merge(runs)) * 255, np.uint8)
