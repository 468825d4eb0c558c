"""Labelled photos on disk: COCO JSON, and folders of photos and masks, flat or in groups."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pycocotools import mask as rle

from psod_core.errors import InputError
from textsod.images import load_photo

Mask = Callable[[], NDArray[np.uint8]]  # Decodes to (H, W), from 0 to 255.

PHOTO_FOLDER = re.compile(r"(.*[-_])?(images?|imgs?|photos?)", re.IGNORECASE)
MASK_FOLDER = re.compile(r"(.*[-_])?(masks?|binary|ground_?truth|gts?)", re.IGNORECASE)
WORDNET_ID = re.compile(r"n\d{8}(?=_|$)")


@dataclass(frozen=True, eq=False)
class Sample:
    """One photo, and what is known about it."""

    path: Path
    regions: Mapping[str, Mask]  # By name: all instances of it together.
    saliency: Mask | None = None
    # The names that were looked for in this photo, each with its supercategory or "".
    searched: Mapping[str, str] = field(default_factory=dict)
    # The part of the photo to use: (top, left, side), as shares of its height and width.
    crop: tuple[float, float, float] | None = None

    def view(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The part of the photo's pixels, or of one of its masks, that this sample is about."""
        if self.crop is None:
            return pixels
        (top, left, side), (height, width) = self.crop, pixels.shape[:2]
        rows = slice(int(top * height), ceil((top + side) * height))
        return pixels[rows, int(left * width) : ceil((left + side) * width)]

    def look_alikes(self, name: str) -> list[str]:
        """The absent names from the supercategory of `name`."""
        kind = self.searched.get(name)
        return [other for other in self.absent() if kind and self.searched[other] == kind]

    def absent(self) -> list[str]:
        """The names that were looked for and aren't there."""
        return [name for name in self.searched if name not in self.regions]


def read_dataset(path: Path, prompt: str | None = None) -> list[Sample]:
    """Read any supported layout. `prompt` names the masks that no group or WordNet id names."""
    if not path.exists():
        raise InputError(f"{path} doesn't exist")
    if path.is_file():
        samples = _read_coco(path)
    elif masks := _child(path, MASK_FOLDER):
        samples = _read_folders(path, masks, prompt)
    else:
        files = [file for file in sorted(path.rglob("*.json")) if _is_coco(file, path)]
        listed = [sample for file in files for sample in _read_coco(file)]
        # Two files may list copies of one photo, which counts once.
        samples = list(
            {(s.path.name, s.path.stat().st_size, *sorted(s.regions)): s for s in listed}.values()
        )
    if not samples:
        raise InputError(
            f"{path} has no labelled photos: expected images/ beside masks/, "
            "or a COCO file named instances*.json or *annotations*.json"
        )
    return samples


def pictures(folder: Path) -> list[Path]:
    """The image files under a folder, less hidden ones such as macOS's `._` copies."""
    known = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in known)
    return [path for path in found if not _hidden(path, folder)]


def _hidden(path: Path, root: Path) -> bool:
    return any(part.startswith(".") for part in path.relative_to(root).parts)


def _is_coco(file: Path, root: Path) -> bool:
    return bool(re.search("^instances|annotations", file.name)) and not _hidden(file, root)


def _child(folder: Path, pattern: re.Pattern[str]) -> Path | None:
    children = [c for c in sorted(folder.iterdir()) if c.is_dir() and pattern.fullmatch(c.name)]
    if len(children) > 1:
        raise InputError(f"{folder} has both {children[0].name} and {children[1].name}: keep one")
    return children[0] if children else None


def _read_folders(root: Path, masks: Path, prompt: str | None) -> list[Sample]:
    if not (photos := _child(root, PHOTO_FOLDER)):
        return []
    mask_files = {path.relative_to(masks).with_suffix(""): path for path in pictures(masks)}
    samples = []
    for path in pictures(photos):
        key = path.relative_to(photos).with_suffix("")
        if key not in mask_files:
            raise InputError(f"{path} has no mask: add {masks / key}.png, or remove the photo")
        mask = partial(_read_mask, mask_files[key])
        synset = WORDNET_ID.match(path.stem)
        name = key.parent.name.replace("_", " ") or prompt or (synset and synset[0])
        samples.append(Sample(path, {name: mask} if name else {}, saliency=mask))
    return samples


def _read_mask(path: Path) -> NDArray[np.uint8]:
    """Light on black in any colour, zeros and ones, or a cut-out's alpha."""
    picture = load_photo(path)
    if picture.alpha is not None and picture.alpha.min() < 255:
        return picture.alpha
    levels: NDArray[Any] = np.maximum.reduce(list(picture.rgb.transpose(2, 0, 1)))
    with Image.open(path) as stored:
        if stored.mode.startswith("I"):  # As a photo, a 16-bit 1 is black.
            levels = np.asarray(ImageOps.exif_transpose(stored))
    top = int(levels.max())
    if top < 128 and len(np.unique(levels[levels > 0])) > 1:
        raise InputError(f"{path} seems to hold class numbers: save one white mask for each name")
    return np.asarray((levels * (255 / max(top, 1))).round(), np.uint8)


def _read_coco(file: Path) -> list[Sample]:
    try:
        coco = json.loads(file.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        searched = {c["name"]: c.get("supercategory") or "" for c in coco["categories"]}
        shapes: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for annotation in coco["annotations"]:
            if not annotation.get("segmentation"):
                raise InputError(f"{file}: annotation {annotation.get('id')} has no segmentation")
            name = names[annotation["category_id"]]
            shapes[annotation["image_id"]][name].append(annotation["segmentation"])
        return [
            Sample(
                _find_photo(file, image["file_name"]),
                {
                    name: partial(_decode, parts, image["height"], image["width"])
                    for name, parts in shapes[image["id"]].items()
                },
                searched=searched,
            )
            for image in coco["images"]
        ]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} isn't COCO instance JSON ({error!r})") from error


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


def _decode(segmentations: list[Any], height: int, width: int) -> NDArray[np.uint8]:
    runs = []
    for shape in segmentations:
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
