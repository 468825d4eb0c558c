"""The photos and true masks of a saliency or co-saliency set, as it is distributed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from psod_core.errors import InputError
from textsod.datasets.folders import MASK_FOLDER, PHOTO_FOLDER, by_key, child, pictures, read_mask
from textsod.evaluation.metrics import Region


@dataclass(frozen=True)
class Case:
    """One photo. `key` is its path within the set, without the ending."""

    key: str
    photo: Path
    mask: Path

    @property
    def group(self) -> str:
        """Its folder's name, or "" in a flat set."""
        return Path(self.key).parent.name

    def truth(self) -> Region:
        """Foreground is above 128."""
        return read_mask(self.mask) > 128


class Benchmark(NamedTuple):
    """A set, and how many of its photos were left out for lack of a file."""

    name: str
    cases: list[Case]
    left_out: int


def find_sets(root: Path, grouped: bool, skip_missing: bool = False) -> list[Benchmark]:
    """One set, or several if `root` holds images/<set> and gts/<set>."""
    if not root.is_dir():
        raise InputError(f"{root} isn't a folder")
    photos, masks, name = *_folders(root), root.resolve().name
    depths = Counter(len(path.relative_to(photos).parts) - 1 for path in pictures(photos))
    depth = max(depths, key=lambda level: (depths[level], level), default=0)
    if grouped and depths and not depth:
        raise InputError(f"{photos} has no group folders: for a flat set, use `textsod eval sod`")
    found = {name: (photos, masks)}
    if depth == 2 and grouped:
        names = sorted({path.relative_to(photos).parts[0] for path in pictures(photos)})
        found = {n: (photos / n, masks / n) for n in names if (photos / n).is_dir()}
    depth = 1 if grouped else depth
    return [Benchmark(n, *pair_up(*pair, depth, skip_missing)) for n, pair in found.items()]


def pair_up(
    photo_root: Path, mask_root: Path, depth: int = 0, skip: bool = False
) -> tuple[list[Case], int]:
    """Pictures at another depth, such as a teaser beside the groups, are strays."""
    photos, masks = (
        [path for path in pictures(root) if len(path.relative_to(root).parts) == depth + 1]
        for root in (photo_root, mask_root)
    )
    # Among PNG masks, any other picture is a stray too, such as a copy of the photo.
    pngs = [path for path in masks if path.suffix.lower() == ".png"]
    if photo_root == mask_root:
        photos, masks = sorted(set(photos) - set(pngs)), pngs
    photo_of, mask_of = by_key(photos, photo_root, ".jpg"), by_key(pngs or masks, mask_root, ".png")
    if not (keys := sorted(photo_of.keys() & mask_of.keys())):
        raise InputError(f"no photo in {photo_root} has a mask: expected images/ beside gts/")
    missing = [f"{mask_root / key}.png" for key in photo_of if key not in mask_of]
    missing += [f"{photo_root / key}.jpg" for key in mask_of if key not in photo_of]
    check_missing(missing, skip)
    return [Case(key, photo_of[key], mask_of[key]) for key in keys], len(missing)


def check_missing(files: Sequence[str], skip: bool) -> None:
    """Name the first few, unless they are to be left out."""
    if files and not skip:
        more = f" and {len(files) - 3} more" if len(files) > 3 else ""
        raise InputError(
            f"missing: {', '.join(files[:3])}{more}; --skip-missing leaves such photos out"
        )


def _folders(root: Path) -> tuple[Path, Path]:
    if (photos := child(root, PHOTO_FOLDER)) and (masks := child(root, MASK_FOLDER)):
        return photos, masks
    whole = root.resolve()  # It may be images/<set>, with gts/<set> beside it.
    if PHOTO_FOLDER.fullmatch(whole.parent.name) and (
        gts := child(whole.parent.parent, MASK_FOLDER)
    ):
        return whole, gts / whole.name
    return root, root
