"""What a prompt returns. Full-size arrays are computed when they are first read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from psod_core.candidate import Candidate, Map
from psod_core.images import ImageLike, Photo, StoredPhoto


@dataclass(frozen=True, eq=False)
class Result:
    """A mask with its scores, or "not found": an all-zero mask and no candidates."""

    score: float  # Confidence in [0, 1] that `label` is there; if nothing is, the highest of any.
    scores: Mapping[str, float]  # The same for each label, found or not.
    candidates: tuple[Candidate, ...]  # Each found label's mask, best first, then alternatives.
    _photo: Photo | StoredPhoto = field(repr=False)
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
    def winners(self) -> dict[str | None, Candidate]:
        """Each label's first candidate."""
        winners: dict[str | None, Candidate] = {}
        for candidate in self.candidates:
            winners.setdefault(candidate.label, candidate)
        return winners

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1], at the upright photo's own size."""
        winners = self.candidates[:1] if self._winner_only else self.winners.values()
        masks = [winner.mask for winner in winners]
        return reduce(np.maximum, masks) if masks else np.zeros(self._photo.shape, np.float32)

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
        regions = [(c.mask > 0.5, label) for label, c in reversed(self.winners.items()) if label]
        for region, label in sorted(regions, key=lambda pair: -int(pair[0].sum())):
            winners[region] = list(self.scores).index(label)
        return winners

    def cutout(self) -> Image.Image:
        """The photo in RGBA with the mask as its alpha, and nothing left under clear pixels."""
        return self._photo.cutout(self.mask)

    def light(self, source: ImageLike) -> "Result":
        """The same result without the photo's pixels, which it reads from `source` when needed."""
        photo = StoredPhoto(source, self._photo.shape, self._photo.alpha is None)
        masks = (replace(c, logits=c.logits.half(), photo=photo) for c in self.candidates)
        return replace(self, candidates=tuple(masks), _photo=photo)


class _Maps(Mapping[str, Map]):
    def __init__(self, result: Result) -> None:
        self._result = result

    def __getitem__(self, label: str) -> Map:
        if label not in self._result.scores:
            raise KeyError(label)
        if winner := self._result.winners.get(label):
            return winner.mask
        return np.zeros(self._result._photo.shape, np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.scores)

    def __len__(self) -> int:
        return len(self._result.scores)
