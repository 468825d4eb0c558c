"""An upright picture in memory, as the networks see it and as a cut-out."""

import io
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms
from torch import Tensor
from torch.nn.functional import interpolate

from psod_core.edges.foreground import cut_out

Map = NDArray[np.float32]
REDUCED = 1024  # A larger photo is shrunk to this once, and each network's view is made from that.


@dataclass(frozen=True, eq=False)
class Photo:
    """It owns its pixels."""

    rgb: NDArray[np.uint8]  # (H, W, 3)
    alpha: NDArray[np.uint8] | None = None  # (H, W)
    profile: bytes | None = None  # The ICC profile that `rgb` is in; sRGB if None.
    note: str | None = None  # What the user should know about how it was read.
    _squares: dict[int, Tensor] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.rgb.shape[0], self.rgb.shape[1]

    def load(self) -> Photo:
        """Itself. A `StoredPhoto` reads its file."""
        return self

    @cached_property
    def seen(self) -> Tensor:
        """uint8 (H, W, 3) over white, so that nothing depends on what transparency hides."""
        if self.alpha is None:
            return torch.from_numpy(self.rgb)
        white = Image.new("RGB", self.shape[::-1], "white")
        white.paste(Image.fromarray(self.rgb), mask=Image.fromarray(self.alpha))
        return torch.from_numpy(np.array(white))

    @cached_property
    def _reduced(self) -> Tensor:
        pixels = self.seen.permute(2, 0, 1)[None]
        if self.rgb.size <= 3 * 2 * REDUCED**2:
            return pixels
        size = [min(side, REDUCED) for side in self.shape]
        return interpolate(pixels, size, mode="bilinear", antialias=True)

    def square(self, size: int) -> Tensor:
        """What the networks see: sRGB over white, squashed to (1, 3, size, size) in [0, 1]."""
        if size not in self._squares:
            self._squares[size] = self._square(size)
        return self._squares[size]

    def _square(self, size: int) -> Tensor:
        small = interpolate(self._reduced, size, mode="bilinear", antialias=True)
        if self.profile:
            picture = Image.fromarray(small[0].permute(1, 2, 0).numpy())
            small = torch.from_numpy(np.array(recolour(picture, self.profile, None)))
            small = small[None].permute(0, 3, 1, 2)
        return small / 255

    def cutout(self, mask: Map) -> Image.Image:
        """RGBA with the (H, W) mask as its alpha, and nothing left under clear pixels."""
        picture = Image.fromarray(cut_out(self.rgb, mask, self.alpha))
        if self.profile:
            picture.info["icc_profile"] = self.profile
        return picture


@lru_cache(16)
def _transform(
    source: bytes | None, target: bytes | None, mode: str
) -> ImageCms.ImageCmsTransform | None:
    old, new = (io.BytesIO(p) if p else ImageCms.createProfile("sRGB") for p in (source, target))
    try:
        transform = ImageCms.buildTransform(old, new, mode, "RGB")
    except ImageCms.PyCMSError:  # Viewers ignore a profile that they can't apply.
        return None
    if mode == "RGB":  # Most photos' profile is one of the many that spell sRGB.
        probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe)), int) - probe).max() <= 1:
            return None
    return transform


def recolour(picture: Image.Image, source: bytes | None, target: bytes | None) -> Image.Image:
    """The same colours as RGB under another ICC profile. None is sRGB."""
    if source != target and (transform := _transform(source, target, picture.mode)):
        (picture := transform.apply(picture)).info.clear()
    return picture.convert("RGB")
