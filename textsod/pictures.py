"""A photo and a mask as the picture that the user asked for, and that as a file's bytes."""

import io
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from PIL import Image, ImageColor, ImageFilter, ImageOps

from psod_core.edges.foreground import behind
from psod_core.errors import InputError
from psod_core.images import ImageLike, load_photo, to_bytes
from psod_core.photo import Map, Photo, recolour
from psod_core.window import Bounds, bounds

Kind = Literal["cutout", "mask", "overlay"]
Colour = tuple[int, int, int]
Background = Literal["blur"] | Colour | ImageLike | None
# Okabe and Ito's colours, which most people with colour blindness can tell apart.
PALETTE = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")
_JPEG: tuple[str, dict[str, Any]] = "JPEG", {"quality": 95, "subsampling": 0}
_TIFF: tuple[str, dict[str, Any]] = "TIFF", {"compression": "tiff_deflate"}
FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    # On photos, run lengths alone compress almost as well as a search, in a fraction of the time.
    ".png": ("PNG", {"compress_type": zlib.Z_RLE}),
    ".webp": ("WEBP", {"lossless": True}),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
}
BLUR_SIDE, BLUR = 256, 4


@dataclass(frozen=True)
class Style:
    """What to draw. A background is "blur", a colour (a CSS name, "#rgb", a triple) or a photo."""

    kind: Kind = "cutout"
    background: Background = None
    crop: bool = False
    invert: bool = False

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"kind must be one of {', '.join(get_args(Kind))}, not {self.kind!r}")
        if self.background is not None and self.kind != "cutout":
            raise InputError(f"only a cut-out has a background: leave out that, or the {self.kind}")
        object.__setattr__(self, "background", _backdrop(self.background))

    def draw(self, photo: Photo, mask: Map, layers: Sequence[tuple[int, Map]]) -> Image.Image:
        """An overlay tints each of `layers` in the colour of its number."""
        if self.invert:
            mask = 1 - mask if photo.alpha is None else (1 - mask) * (photo.alpha > 0)
            layers = [(0, mask)]
        if self.kind == "cutout":
            picture = photo.cutout(mask)
        else:
            plain = Image.fromarray(to_bytes(mask))
            picture = plain if self.kind == "mask" else _overlay(photo, plain, layers)
        box = (self.crop and bounds(mask >= 0.5 / 255)) or (0, 0, *picture.size)
        picture = picture.crop(box) if self.crop else picture
        if self.background is not None:
            back = self._back(photo, mask, box)
            back.paste(picture, mask=picture)
            picture = back
        if photo.alpha is not None and (self.kind == "overlay" or self.background == "blur"):
            picture.putalpha(Image.fromarray(photo.alpha).crop(box))
        if photo.profile and self.kind != "mask":
            picture.info["icc_profile"] = photo.profile
        return picture

    def _back(self, photo: Photo, mask: Map, box: Bounds) -> Image.Image:
        size, source = (box[2] - box[0], box[3] - box[1]), self.background
        if isinstance(source, Photo):
            fitted = ImageOps.fit(Image.fromarray(source.seen.numpy()), size)
            return recolour(fitted, source.profile, photo.profile)
        if isinstance(source, tuple):
            return recolour(Image.new("RGB", (1, 1), source), None, photo.profile).resize(size)
        return _blurred(photo, mask).crop(box)

    def check(self, ending: str) -> None:
        """Refuse a file name's ending that can't hold this."""
        _format(ending, self.kind == "cutout" and self.background is None)


def parse_colour(text: str) -> Colour:
    """From a CSS name, "#rrggbb", "rgb(…)" and the like."""
    with suppress(ValueError):
        red, green, blue, *alpha = ImageColor.getrgb(text.strip())
        if max(red, green, blue) <= 255 and alpha in ([], [255]):
            return red, green, blue
    raise InputError(f"{text[:40]!r} isn't an opaque colour, such as white or #3366cc")


def _backdrop(background: Background) -> Background:
    if isinstance(background, tuple | list):
        if len(background) != 3 or not all(level in range(256) for level in background):
            raise InputError(f"a colour is three numbers from 0 to 255, not {background!r}")
        return int(background[0]), int(background[1]), int(background[2])
    if not isinstance(background, str):
        return None if background is None else load_photo(background)
    if background.lower() == "blur":
        return "blur"
    with suppress(InputError):
        return parse_colour(background)
    try:
        return load_photo(background)
    except InputError as error:
        raise InputError(f"the background isn't a colour, blur or a photo ({error})") from error


def _blurred(photo: Photo, mask: Map) -> Image.Image:
    """Without the subject, which would otherwise glow around itself."""
    whole = Image.fromarray(photo.seen.numpy())
    size = [-(-side * BLUR_SIDE // max(whole.size)) for side in whole.size]
    small, cover = (
        np.asarray(p.resize(size, Image.Resampling.BOX)) for p in (whole, Image.fromarray(mask))
    )
    pixels = Image.fromarray(behind(small, cover)).filter(ImageFilter.GaussianBlur(BLUR))
    return pixels.resize(whole.size, Image.Resampling.BILINEAR)


def _overlay(photo: Photo, mask: Image.Image, layers: Sequence[tuple[int, Map]]) -> Image.Image:
    picture = Image.fromarray(photo.seen.numpy())
    if mask.getbbox():
        picture.paste("black", mask=mask.point(lambda level: (255 - level) * 0.5))
    for number, layer in sorted(layers, key=lambda pair: -float(pair[1].sum())):
        picture.paste(PALETTE[number % len(PALETTE)], mask=Image.fromarray(to_bytes(0.45 * layer)))
    return picture


def _format(ending: str, transparent: bool) -> tuple[str, dict[str, Any]]:
    if (chosen := FORMATS.get(ending.lower())) is None:
        raise InputError(f"can't write {ending!r} files: use one of {', '.join(FORMATS)}")
    if transparent and chosen is _JPEG:
        raise InputError(
            "JPEG has no transparency: write a PNG, or give a background such as white"
        )
    return chosen


def encode(picture: Image.Image, ending: str = ".png") -> bytes:
    """With its colour profile, and no other metadata."""
    kind, settings = _format(ending, picture.mode == "RGBA")
    try:
        picture.save(
            buffer := io.BytesIO(), kind, icc_profile=picture.info.get("icc_profile"), **settings
        )
    except (ValueError, OSError) as error:  # WebP ends at 16,383 pixels a side.
        raise InputError(f"can't write this picture as {kind} ({error}): use PNG") from error
    return buffer.getvalue()
