"""One possible answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from psod_core.images import Photo, StoredPhoto
from psod_core.masks import resize, to_alpha

Map = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A mask with its scores. The full-size mask is computed when it is first read."""

    logits: Tensor = field(repr=False)  # (S, S), over the whole photo
    photo: Photo | StoredPhoto = field(repr=False)
    quality: float  # MQP's, in [0, 1]
    label: str | None = None
    match: float | None = None  # Its fit to the text in [0, 1], if there was any.

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1]. Transparent pixels are never part of it."""
        mask = self.resized(self.photo.shape)
        if (alpha := self.photo.alpha) is not None:
            mask *= alpha > 0
        return mask

    def resized(self, shape: tuple[int, int]) -> Map:
        """The mask at any (H, W), as for a preview."""
        return to_alpha(resize(self.logits[None].float(), shape)[0]).numpy()

    def cutout(self) -> Image.Image:
        """The photo in RGBA with the mask as its alpha."""
        return self.photo.cutout(self.mask)


def regions(candidates: Sequence[Candidate]) -> Tensor:
    """Their masks as (K, S, S) booleans."""
    return torch.stack([candidate.logits for candidate in candidates]) > 0
