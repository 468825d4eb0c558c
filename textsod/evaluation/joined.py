"""Figures on two photos joined side by side, where the right answer is one of the halves."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image, ImageOps
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.images import load_photo
from textsod.datasets import pictures
from textsod.pipeline import Pipeline
from textsod.result import Result

HEIGHT, ON_SIDE = 400, 0.85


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


def in_groups(pipeline: Pipeline, photos: dict[str, list[Path]]) -> Iterator[float]:
    """A group for each name and no text. Each photo has one of another name beside it."""
    for name, paths in tqdm(photos.items(), "Finding what is common", unit="group"):
        rng, others = random.Random(name), [other for other in photos if other != name]
        sides = [rng.random() < 0.5 for _ in paths]
        partners = [rng.choice(photos[rng.choice(others)]) for _ in paths]
        joined: Sequence[tuple[Image.Image, int]] = [
            join(path, partner) if left else join(partner, path)
            for path, partner, left in zip(paths, partners, sides, strict=True)
        ]
        results = pipeline.iter_group([picture for picture, _ in joined])
        for result, (_, seam), left in zip(results, joined, sides, strict=True):
            yield _on_side(result, seam, left)
