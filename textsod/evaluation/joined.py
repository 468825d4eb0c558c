"""Figures on two photos joined side by side, where the right answer is one of the halves."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import load_photo
from textsod.datasets import pictures
from textsod.datasets.folders import read_mask
from textsod.evaluation.metrics import iou
from textsod.pipeline import Pipeline
from textsod.result import Result

HEIGHT, ON_SIDE = 400, 0.85
# MureCom's classes that COCO has, in MureCom's words.
IN_COCO = (
    "airplane", "bird", "book", "bottle", "bus", "cake", "car", "cat", "coffee cup",
    "computer keyboard", "couch", "dog", "horse", "laptop", "mobile phone", "motorcycle", "person",
    "toilet", "train",
)  # fmt: skip


def named_photos(root: Path) -> dict[str, list[Path]]:
    """The JPEGs under each folder of `root`, by its name, less MureCom's bare backgrounds."""
    photos = defaultdict(list)
    for path in pictures(root):
        parts = path.relative_to(root).parts
        if len(parts) > 1 and "bg" not in parts[1:] and path.suffix.lower() in (".jpg", ".jpeg"):
            photos[parts[0].replace("_", " ").lower()].append(path)
    if len(photos) < 2 or min(map(len, photos.values())) < 2:
        raise InputError(f"{root} needs two or more named folders, with two or more JPEGs in each")
    return photos


def join(left: Path, right: Path) -> tuple[Image.Image, int]:
    """Both at one height, and the column where they meet."""
    one, other = (
        ImageOps.contain(Image.fromarray(load_photo(path).rgb), (20 * HEIGHT, HEIGHT))
        for path in (left, right)
    )
    picture = Image.new("RGB", (one.width + other.width, HEIGHT))
    picture.paste(one)
    picture.paste(other, (one.width, 0))
    return picture, one.width


def _on_side(result: Result, seam: int, left: bool) -> float:
    mask = result.mask > 0.5
    side = mask[:, :seam] if left else mask[:, seam:]
    return float(result.found and side.sum() >= ON_SIDE * mask.sum())


def by_side(pipeline: Pipeline, photos: dict[str, list[Path]]) -> Iterator[float]:
    """Two photos of one name, asked for "the … on the left", and on the right."""
    pairs: list[tuple[str, Path, Path]] = []
    for name, paths in photos.items():
        order = random.Random(name).sample(paths, len(paths))
        pairs += [(name, *pair) for pair in zip(order[::2], order[1::2], strict=False)]
    for name, left, right in tqdm(pairs, "Choosing by side", unit="pair"):
        picture, seam = join(left, right)
        scene = pipeline.encode(picture)
        for side in ("left", "right"):
            yield _on_side(scene.segment([f"the {name} on the {side}"]), seam, side == "left")


def _with_strangers(
    photos: dict[str, list[Path]], name: str
) -> Iterator[tuple[Image.Image, int, bool]]:
    """Each of a name's photos joined to another name's, the seam, and whether it is on the left."""
    rng, others = random.Random(name), [other for other in photos if other != name]
    sides = [rng.random() < 0.5 for _ in photos[name]]
    for path, left in zip(photos[name], sides, strict=True):
        partner = rng.choice(photos[rng.choice(others)])
        yield *(join(path, partner) if left else join(partner, path)), left


def in_groups(pipeline: Pipeline, photos: dict[str, list[Path]]) -> Iterator[float]:
    """A group for each name and no text."""
    for name in tqdm(photos, "Finding what is common", unit="group"):
        joined = list(_with_strangers(photos, name))
        results = pipeline.iter_group([picture for picture, _, _ in joined])
        for result, (_, seam, left) in zip(results, joined, strict=True):
            yield _on_side(result, seam, left)


def outside_coco(pipeline: Pipeline, photos: dict[str, list[Path]]) -> dict[str, list[float]]:
    """The IoUs for each name that COCO lacks. A photo's mask is the PNG beside it."""
    ious = defaultdict(list)
    for name in tqdm([name for name in photos if name not in IN_COCO], "Evaluating", unit="name"):
        joined = _with_strangers(photos, name)
        for path, (picture, seam, left) in zip(photos[name], joined, strict=True):
            own = Image.fromarray(read_mask(path.with_suffix(".png")))
            truth = Image.new("L", picture.size)
            size = seam if left else picture.width - seam, HEIGHT
            truth.paste(own.resize(size, Image.Resampling.BILINEAR), (0 if left else seam, 0))
            mask = pipeline.segment(picture, [name]).mask > 0.5
            ious[name].append(iou(mask, np.asarray(truth) > 127))
    return {"Outside COCO": [value for column in ious.values() for value in column], **ious}
