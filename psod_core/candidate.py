"""One possible answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor

from psod_core.images import StoredPhoto
from psod_core.masks import resize, to_alpha
from psod_core.photo import Map, Photo
from psod_core.prompts import Prompt

Finish = Callable[["Candidate", Photo], Map]  # Draws a mask at a photo's own size.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A mask with its scores. The full-size mask is computed when it is first read."""

    logits: Tensor = field(repr=False)  # (S, S), over the whole photo
    photo: Photo | StoredPhoto = field(repr=False)
    finish: Finish | None = field(repr=False)
    quality: float  # MQP's, in [0, 1]
    label: str | None = None
    match: float | None = None  # Its fit to the text in [0, 1], if there was any.
    prompt: Prompt = field(default_factory=Prompt, repr=False)  # What its edges must keep to.

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1]. Transparent pixels are never part of it."""
        photo = self.photo.load()
        mask = self.finish(self, photo) if self.finish else self.unrefined(photo.shape)
        self.prompt.clip(mask)
        if photo.alpha is not None:
            mask *= photo.alpha > 0
        return mask

    def __getstate__(self) -> dict[str, object]:
        """A copy for another process takes the mask along, and not the model that draws it."""
        return {**vars(self), "mask": self.mask, "finish": None}

    def unrefined(self, shape: tuple[int, int]) -> Map:
        """The decoder's own mask, scaled to any (H, W)."""
        return to_alpha(resize(self.logits[None].float(), shape)[0]).numpy()

    def cutout(self) -> Image.Image:
        """The photo in RGBA with the mask as its alpha."""
        return self.photo.load().cutout(self.mask)


def regions(candidates: Sequence[Candidate]) -> Tensor:
    """Their masks as (K, S, S) booleans."""
    return torch.stack([candidate.logits for candidate in candidates]) > 0
