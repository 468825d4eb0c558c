"""Whatever the user calls a photo or a mask, to upright 8-bit pixels."""

import io
import os
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from pillow_heif import HeifImageFile
from torch import Tensor
from torch.nn.functional import interpolate

from psod_core.errors import InputError
from psod_core.photo import Photo, recolour

ImageLike = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any] | Tensor | Photo
MOST_PIXELS, LONGEST_SIDE = 210_000_000, 65_535  # The largest phone sensors have 200 megapixels.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
_LIFTING = Lock()
_FAULTS = (OSError, ValueError, SyntaxError, RuntimeError, EOFError, LookupError, struct.error)


@dataclass(frozen=True, eq=False)
class StoredPhoto:
    """Stands in for a photo in a result, and reads the pixels again whenever they are needed."""

    source: ImageLike
    shape: tuple[int, int]
    note: str | None

    def load(self) -> Photo:
        """The pixels."""
        if (photo := load_photo(self.source)).shape != self.shape:
            raise InputError(f"{self.source!s:.200} has changed since it was segmented")
        return photo


def load_photo(image: ImageLike) -> Photo:
    """Read a path, bytes, a binary file, a PIL image, an RGB array or a tensor."""
    if isinstance(image, Photo):
        return image
    return _load(_channels_last(image) if isinstance(image, Tensor) else image, _from_pil)


def load_mask(image: ImageLike) -> NDArray[np.uint8]:
    """(H, W) from 0 to 255: light on black in any colour, zeros and ones, or a cut-out's alpha."""
    if isinstance(image, Tensor):
        image = _to_numpy(image)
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
    return np.asarray(mask * np.float32(255) + np.float32(0.5), np.uint8)


def shrink(mask: NDArray[np.uint8], side: int) -> Tensor:
    """(H, W) to uint8 (side, side)."""
    pixels = torch.tensor(mask)[None, None]
    return interpolate(pixels, side, mode="bilinear", antialias=True)[0, 0]


def _load[T](image: object, read: Callable[[Image.Image], T]) -> T:
    if isinstance(image, np.ndarray):
        if image.dtype.kind == "u" and image.itemsize == 2 and 0 < image.max(initial=0) < 256:
            raise InputError(
                "these uint16 pixels are all under 256, so their range is ambiguous: "
                "pass uint8, or scale them to 65535"
            )
        return read(_from_array(image))
    name = image if isinstance(image, str | os.PathLike) else getattr(image, "name", "the photo")
    try:
        with ExitStack() as stack:
            picture = image if isinstance(image, Image.Image) else _open(_file(image, stack))
            _check_size(*picture.size)
            picture.load()
            return read(picture)
    except (*_FAULTS, Image.DecompressionBombError) as error:
        cause = " ".join(str(getattr(error, "strerror", "") or error).split())
        raise InputError(f"can't read {name!s:.300}: {cause}") from error


def _file(image: object, stack: ExitStack) -> IO[bytes]:
    if isinstance(image, bytes | bytearray | memoryview):
        return io.BytesIO(image)
    file: Any = image
    if isinstance(image, str | os.PathLike):
        file = stack.enter_context(Path(image).open("rb"))  # noqa: SIM115
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        raise InputError(
            "a photo is a path, bytes, a binary file, a PIL image, an RGB array or a tensor, "
            f"not {type(image).__name__}"
        )
    return file if getattr(file, "seekable", bool)() else io.BytesIO(file.read())


def _open(file: IO[bytes]) -> Image.Image:
    """`Image.open` takes HEIC only once it is registered for the whole process."""
    Image.init()
    for reader, accept in [*map(Image.OPEN.__getitem__, FORMATS), (HeifImageFile, None)]:
        with suppress(SyntaxError, TypeError, IndexError, struct.error):
            file.seek(0)
            if accept is None or accept(file.read(16)) is True:
                return _header(reader, file)
    raise InputError(
        "it is damaged, or isn't a picture in a known format "
        "(JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF or HEIC)"
    )


def _header(reader: Callable[[IO[bytes], str], Image.Image], file: IO[bytes]) -> Image.Image:
    """Some readers refuse over 179 megapixels themselves, and only a global setting lets them on.

    It is lifted for such a file alone, while its header is read. `_check_size` is next.
    """
    with suppress(Image.DecompressionBombError):
        file.seek(0)
        return reader(file, "")
    with _LIFTING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, LONGEST_SIDE**2
        try:
            file.seek(0)
            return reader(file, "")
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _check_size(width: int, height: int) -> None:
    if not width or not height:
        raise InputError("it has no pixels")
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        raise InputError(
            f"{width}×{height} is over the limit of {MOST_PIXELS // 10**6} megapixels and "
            f"{LONGEST_SIDE} pixels a side: scale it down"
        )


def _upright(picture: Image.Image) -> Image.Image:
    turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
    return ImageOps.exif_transpose(picture) if turned else picture  # It would copy every picture.


def _from_pil(source: Image.Image) -> Photo:
    picture = _upright(source)
    profile, alpha = picture.info.get("icc_profile") or None, None
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        levels, key = np.asarray(picture), picture.info.get("transparency")
        picture = _from_array(levels if picture.mode == "F" else levels.clip(0, 65535).astype("u2"))
        if key is not None:
            picture.putalpha(Image.fromarray(levels != key).convert("L"))
    if picture.has_transparency_data:
        alpha = np.array(picture.convert("RGBA").getchannel("A"))
    # Bytes 16 to 20 of a profile name its colour space. Only an RGB one can go with the cut-out.
    if profile and profile[16:20] != b"RGB ":
        if profile[16:20] == b"CMYK" == picture.mode.encode():
            picture = recolour(picture, profile, None)
        elif profile[16:20] == b"GRAY" and picture.mode in ("1", "L", "LA"):
            picture = recolour(picture.convert("L"), profile, None)
        profile = None
    if picture.mode != "RGB":
        picture = picture.convert("RGB" if alpha is None else "RGBA").convert("RGB")
    photo = Photo(
        np.array(picture), None if alpha is None or alpha.min() == 255 else alpha, profile
    )
    # A JPEG's further frames are its previews and gain maps.
    if source.format != "MPO" and not source.tell() and getattr(source, "is_animated", False):
        return replace(photo, note="it has several frames or pages, and only the first is used")
    return photo


def _mask_from_pil(picture: Image.Image) -> NDArray[np.uint8]:
    levels: NDArray[Any]
    if picture.mode.startswith(("L", "I")) and not picture.has_transparency_data:
        levels = np.asarray(_upright(picture))  # As a photo, a 16-bit 1 is black.
    else:
        photo = _from_pil(picture)
        if photo.alpha is not None:
            return photo.alpha
        levels = np.maximum.reduce(list(photo.rgb.transpose(2, 0, 1)))
    top = int(levels.max())
    if top == 1 or (top != 255 and not levels.all() and ((levels == 0) | (levels == top)).all()):
        return (levels > 0).astype(np.uint8) * np.uint8(255)
    return np.asarray(levels if top < 256 else (levels / 257).round().clip(0, 255), np.uint8)


def _to_numpy(tensor: Tensor) -> NDArray[Any]:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _channels_last(tensor: Tensor) -> NDArray[Any]:
    """torchvision puts a tensor's channels first, and ComfyUI puts them last."""
    array = _to_numpy(tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor)
    if array.ndim != 3:
        return array
    first, last = (count in (3, 4) for count in array.shape[::2])
    if first and last:
        raise InputError(
            f"a tensor of {array.shape} is ambiguous, since its channels may be first or last: "
            "pass an (H, W, C) array"
        )
    return array.transpose(1, 2, 0) if first or (len(array) == 1 and not last) else array


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        advice = ": pass one photo at a time" if array.ndim > 3 else ", with its channels last"
        raise InputError(
            f"an array of {array.shape} must be (H, W, 3), (H, W, 4) or (H, W){advice}"
        )
    _check_size(*array.shape[1::-1])
    if array.dtype.kind in "fb":
        if not (array.min() >= -1e-3 and array.max() <= 1 + 1e-3):  # Resampling overshoots a hair.
            raise InputError(
                f"float pixels must be in [0, 1], but these span {array.min():g} to "
                f"{array.max():g}: rescale them, or pass uint8"
            )
        array = to_bytes(array)
    elif array.dtype.kind == "u" and array.itemsize == 2:
        array = to_bytes(array / np.float32(65535))
    elif array.dtype != np.uint8:
        raise InputError(f"the range of {array.dtype} pixels is ambiguous: pass uint8 or uint16")
    return Image.fromarray(array)
