"""What a prompt returns. Full-size arrays are computed when they are first read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from textsod.images import Photo
from textsod.model.sfe import sharpen

Map = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One possible answer: a label's map, or the most salient thing if there was no text."""

    label: str | None
    match: float | None  # How well it fits the text: its label's score.
    _logits: Tensor = field(repr=False)
    _photo: Photo = field(repr=False)
    quality: float | None = None  # From a mask quality predictor, which no checkpoint has yet.

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1]. Transparent pixels are never part of it."""
        mask = sharpen(self._logits, self._photo.shape).numpy()
        if self._photo.alpha is not None:
            mask *= self._photo.alpha > 0
        return mask


@dataclass(frozen=True, eq=False)
class Result:
    """A mask with its scores, or "not found": an all-zero mask and no candidates."""

    score: float  # Confidence in [0, 1] that `label` is there; if nothing is, the highest of any.
    scores: Mapping[str, float]  # The same for each label, found or not.
    candidates: tuple[Candidate, ...]  # Best first.
    _photo: Photo = field(repr=False)
    _winner_only: bool = field(default=False, repr=False)

    @property
    def found(self) -> bool:
        """Whether anything that was named is there."""
        return bool(self.candidates)

    @property
    def label(self) -> str | None:
        """The label that won the vote. None if nothing was found, or there was no text."""
        return self.candidates[0].label if self.candidates else None

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1], at the upright photo's own size."""
        mask = np.zeros(self._photo.shape, np.float32)
        for candidate in self.candidates[: 1 if self._winner_only else None]:
            np.maximum(mask, candidate.mask, out=mask)
        return mask

    @property
    def maps(self) -> Mapping[str, Map]:
        """Each label's (H, W) map, in the order given. It is all zeros for a label not found."""
        return _Maps(self)

    @cached_property
    def label_map(self) -> NDArray[np.int32]:
        """(H, W): each pixel's winning label, by its index in `maps`, or -1 for none.

        Where maps overlap, the smaller region wins, as a spoon does on its table.
        """
        winners = np.full(self._photo.shape, -1, np.int32)
        regions = [(c.mask > 0.5, c.label) for c in self.candidates[::-1] if c.label is not None]
        for region, label in sorted(regions, key=lambda pair: -int(pair[0].sum())):
            winners[region] = list(self.scores).index(label)
        return winners

    def cutout(self) -> Image.Image:
        """The photo in RGBA with the mask as its alpha, and nothing left under clear pixels."""
        photo = self._photo
        alpha = np.rint(self.mask * (255 if photo.alpha is None else photo.alpha)).astype(np.uint8)
        picture = Image.fromarray(np.dstack([photo.rgb * (alpha > 0)[..., None], alpha]))
        if photo.profile:
            picture.info["icc_profile"] = photo.profile
        return picture


class _Maps(Mapping[str, Map]):
    def __init__(self, result: Result) -> None:
        self._result = result

    def __getitem__(self, label: str) -> Map:
        if label not in self._result.scores:
            raise KeyError(label)
        for candidate in self._result.candidates:
            if candidate.label == label:
                return candidate.mask
        return np.zeros(self._result._photo.shape, np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.scores)

    def __len__(self) -> int:
        return len(self._result.scores)
