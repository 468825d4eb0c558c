"""Whatever the user calls a photo, to upright 8-bit pixels."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

from psod_core.errors import InputError

ImageLike = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any]
T = TypeVar("T")
_SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright picture that owns its pixels."""

    rgb: NDArray[np.uint8]  # (H, W, 3)
    alpha: NDArray[np.uint8] | None = None  # (H, W)
    profile: bytes | None = None  # The ICC profile that `rgb` is in; sRGB if None.

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.rgb.shape[0], self.rgb.shape[1]

    def square(self, size: int) -> Tensor:
        """What the networks see: sRGB over white, squashed to (1, 3, size, size) in [0, 1]."""
        rgb = self.rgb
        if self.alpha is not None:
            white = Image.new("RGB", self.shape[::-1], "white")
            rgb = np.array(
                Image.composite(Image.fromarray(rgb), white, Image.fromarray(self.alpha))
            )
        pixels = torch.from_numpy(rgb)[None].permute(0, 3, 1, 2)
        small = interpolate(pixels, size, mode="bilinear", antialias=True)
        if self.profile:
            picture = _to_srgb(Image.fromarray(small[0].permute(1, 2, 0).numpy()), self.profile)
            small = torch.from_numpy(np.array(picture))[None].permute(0, 3, 1, 2)
        return small / 255

    def cutout(self, mask: NDArray[np.float32]) -> Image.Image:
        """RGBA with the (H, W) mask as its alpha, and nothing left under clear pixels."""
        alpha = np.rint(mask * (255 if self.alpha is None else self.alpha)).astype(np.uint8)
        picture = Image.fromarray(np.dstack([self.rgb * (alpha > 0)[..., None], alpha]))
        if self.profile:
            picture.info["icc_profile"] = self.profile
        return picture


@dataclass(frozen=True, eq=False)
class StoredPhoto:
    """Stands in for a photo in a result, and reads the pixels again whenever they are needed."""

    source: ImageLike
    shape: tuple[int, int]
    opaque: bool

    def _photo(self) -> Photo:
        if (photo := load_photo(self.source)).shape != self.shape:
            raise InputError(f"{self.source!s:.200} has changed since it was segmented")
        return photo

    @property
    def alpha(self) -> NDArray[np.uint8] | None:
        """As `Photo.alpha`."""
        return None if self.opaque else self._photo().alpha

    def cutout(self, mask: NDArray[np.float32]) -> Image.Image:
        """As `Photo.cutout`."""
        return self._photo().cutout(mask)


def load_photo(image: ImageLike) -> Photo:
    """Read a path, bytes, a binary file, a PIL image or an RGB array."""
    return _load(image, _from_pil)


def load_mask(image: ImageLike) -> NDArray[np.uint8]:
    """(H, W) from 0 to 255: light on black in any colour, zeros and ones, or a cut-out's alpha."""
    if isinstance(image, Tensor):
        image = image.detach().float().cpu().numpy()
    if isinstance(image, np.ndarray):
        image = image[0] if image.ndim == 3 and len(image) == 1 and image.shape[2] > 4 else image
        if image.dtype.kind in "biu" and image.size and image.min() >= 0 and image.max() < 256:
            image = image.astype(np.uint8)
    return _load(image, _mask_from_pil)


def check_fit(mask: NDArray[Any], shape: tuple[int, int], name: object = "the photo") -> None:
    """A mask may be a scaled copy, but it must have the proportions of its (H, W) photo."""
    (height, width), (rows, columns) = shape, mask.shape
    if abs(rows * width - columns * height) > 0.03 * rows * width + max(shape):
        raise InputError(
            f"{name} is {width}×{height} when upright, but its mask is {columns}×{rows}: "
            "rotate, resize or replace one of them"
        )


def to_bytes(mask: NDArray[Any]) -> NDArray[np.uint8]:
    """A mask in [0, 1], as it is saved."""
    return np.asarray(np.rint(255 * mask), np.uint8)


def shrink(mask: NDArray[np.uint8], side: int) -> Tensor:
    """(H, W) to uint8 (side, side)."""
    pixels = torch.tensor(mask)[None, None]
    return interpolate(pixels, side, mode="bilinear", antialias=True)[0, 0]


def _load(image: ImageLike, read: Callable[[Image.Image], T]) -> T:
    if isinstance(image, np.ndarray):
        return read(_from_array(image))
    is_path = isinstance(image, str | os.PathLike)
    if not (is_path or isinstance(image, bytes | Image.Image) or hasattr(image, "read")):
        raise InputError(
            "a photo is a path, bytes, a binary file, a PIL image or an RGB array, "
            f"not {type(image).__name__}"
        )
    name = image if is_path else getattr(image, "name", "the photo")
    try:
        if isinstance(image, Image.Image):
            return read(image)
        with Image.open(io.BytesIO(image) if isinstance(image, bytes) else image) as picture:
            return read(picture)
    except UnidentifiedImageError as error:
        raise InputError(f"can't read {name!s}: it isn't a picture in a known format") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"can't read {name!s}: {getattr(error, 'strerror', '') or error}"
        ) from error


def _to_srgb(picture: Image.Image, profile: bytes) -> Image.Image:
    try:
        converted = ImageCms.profileToProfile(picture, io.BytesIO(profile), _SRGB, outputMode="RGB")
    except ImageCms.PyCMSError:  # Viewers ignore a profile that they can't apply.
        converted = None
    return converted or picture.convert("RGB")


def _from_pil(picture: Image.Image) -> Photo:
    if 0 in picture.size:
        raise InputError("the photo has no pixels")
    picture = ImageOps.exif_transpose(picture)
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        levels = np.asarray(picture)
        picture = _from_array(levels if picture.mode == "F" else levels.clip(0, 65535).astype("u2"))
    alpha = None
    if picture.has_transparency_data:
        alpha = np.array(picture.convert("RGBA").getchannel("A"))
    # Bytes 16 to 20 of a profile name its colour space. Only an RGB one can go with the cut-out.
    if profile and profile[16:20] != b"RGB ":
        picture = _to_srgb(picture.convert("CMYK" if picture.mode == "CMYK" else "L"), profile)
        profile = None
    if picture.mode != "RGB":
        picture = picture.convert("RGBA").convert("RGB")
    return Photo(np.array(picture), alpha, profile)


def _mask_from_pil(picture: Image.Image) -> NDArray[np.uint8]:
    levels: NDArray[Any]
    if picture.mode.startswith(("L", "I")) and not picture.has_transparency_data:
        levels = np.asarray(ImageOps.exif_transpose(picture))  # As a photo, a 16-bit 1 is black.
    else:
        photo = _from_pil(picture)
        if photo.alpha is not None and photo.alpha.min() < 255:
            return photo.alpha
        levels = np.maximum.reduce(list(photo.rgb.transpose(2, 0, 1)))
    if not levels.size:
        raise InputError("the mask has no pixels")
    top = int(levels.max())
    if top == 1 or (top != 255 and not levels.all() and ((levels == 0) | (levels == top)).all()):
        return (levels > 0).astype(np.uint8) * np.uint8(255)
    return np.asarray(levels if top < 256 else (levels / 257).round().clip(0, 255), np.uint8)


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"an array must be (H, W, 3), (H, W, 4) or (H, W), not {array.shape}")
    if array.dtype.kind == "f":
        if not (array.min() >= 0 and array.max() <= 1):
            raise InputError(
                f"float pixels must be in [0, 1], but these span {array.min():g} to "
                f"{array.max():g}: rescale them, or pass uint8"
            )
        array = (array * 255).round().astype(np.uint8)
    elif array.dtype == np.uint16:
        array = (array / 257).round().astype(np.uint8)
    elif array.dtype != np.uint8:
        raise InputError(f"the range of {array.dtype} pixels is ambiguous: pass uint8 or uint16")
    return Image.fromarray(array)
