"""Whatever the user calls a photo, to upright 8-bit pixels."""

import io
import os
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

from psod_core.errors import InputError

ImageLike = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any]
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


def load_photo(image: ImageLike) -> Photo:
    """Read a path, bytes, a binary file, a PIL image or an RGB array."""
    if isinstance(image, np.ndarray):
        return _from_pil(_from_array(image))
    is_path = isinstance(image, str | os.PathLike)
    if not (is_path or isinstance(image, bytes | Image.Image) or hasattr(image, "read")):
        raise InputError(
            "a photo is a path, bytes, a binary file, a PIL image or an RGB array, "
            f"not {type(image).__name__}"
        )
    name = image if is_path else getattr(image, "name", "the photo")
    try:
        if isinstance(image, Image.Image):
            return _from_pil(image)
        with Image.open(io.BytesIO(image) if isinstance(image, bytes) else image) as picture:
            return _from_pil(picture)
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
