"""Folders of photos beside folders of masks, flat or in groups."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from psod_core.errors import InputError
from psod_core.images import FORMATS, load_mask
from textsod.datasets.sample import Sample

PHOTO_FOLDER = re.compile(r"(.*[-_])?(images?|imgs?|photos?)", re.IGNORECASE)
MASK_FOLDER = re.compile(
    r"(.*[-_])?(masks?|binary|ground_?truth|gts?|pixelwisegt.*)", re.IGNORECASE
)
WORDNET_ID = re.compile(r"n\d{8}(?=_|$)")


def pictures(folder: Path) -> list[Path]:
    """The image files under a folder, less hidden ones such as macOS's `._` copies."""
    found = (path for path in sorted(folder.rglob("*")) if is_picture(path))
    return [path for path in found if not hidden(path, folder)]


def is_picture(path: Path) -> bool:
    """Whether it is a file that is named like one that can be read."""
    known = Image.registered_extensions().get(path.suffix.lower()) in FORMATS
    return (known or path.suffix.lower() in (".heic", ".heif", ".hif")) and not path.is_dir()


def by_key(paths: Iterable[Path], root: Path, usual: str) -> dict[str, Path]:
    """Files by their path within `root`, less the ending. Of two, the usual ending wins."""
    ordered = sorted(paths, key=lambda path: path.suffix.lower() == usual)
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in ordered}


def hidden(path: Path, root: Path) -> bool:
    """Whether it, or a folder between it and `root`, starts with a dot or is macOS's own."""
    return any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)


def child(folder: Path, pattern: re.Pattern[str]) -> Path | None:
    """The one folder within `folder` whose name fits, if any does."""
    children = [c for c in sorted(folder.iterdir()) if c.is_dir() and pattern.fullmatch(c.name)]
    if len(children) > 1:
        raise InputError(f"{folder} has both {children[0].name} and {children[1].name}: keep one")
    return children[0] if children else None


def read_folders(root: Path, prompt: str | None) -> list[Sample]:
    """Empty if `root` lacks either folder."""
    if not ((masks := child(root, MASK_FOLDER)) and (photos := child(root, PHOTO_FOLDER))):
        return []
    mask_files = by_key(pictures(masks), masks, ".png")
    samples = []
    for path in pictures(photos):
        key = path.relative_to(photos).with_suffix("")
        if key.as_posix() not in mask_files:
            raise InputError(f"{path} has no mask: add {masks / key}.png, or remove the photo")
        mask = partial(read_mask, mask_files[key.as_posix()])
        synset = WORDNET_ID.match(path.stem)
        name = key.parent.name.replace("_", " ") or prompt or (synset and synset[0])
        samples.append(Sample(path, {name: mask} if name else {}, saliency=mask))
    return samples


def read_mask(path: Path) -> NDArray[np.uint8]:
    """A true mask."""
    mask = load_mask(path)
    if 0 < mask.max() < 128:
        raise InputError(f"{path} seems to hold class numbers: save one white mask for each name")
    return mask
