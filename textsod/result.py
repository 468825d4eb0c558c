"""What a prompt returns. Full-size arrays are computed when they are first read."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from psod_core.candidate import Candidate
from psod_core.errors import InputError
from psod_core.files import write_atomically
from psod_core.images import ImageLike, StoredPhoto
from psod_core.photo import Map, Photo
from psod_core.window import Bounds, bounds
from textsod.annotations import describe
from textsod.pictures import Background, Kind, Style, encode

APART = 0.25  # Two labels that share less than this of the smaller are different things.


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

    @property
    def shape(self) -> tuple[int, int]:
        """The upright photo's (H, W)."""
        return self._photo.shape

    @property
    def note(self) -> str | None:
        """What to know about how the photo was read, such as that it has further frames."""
        return self._photo.note

    @cached_property
    def winners(self) -> dict[str | None, Candidate]:
        """Each label's first candidate."""
        winners: dict[str | None, Candidate] = {}
        for candidate in self.candidates:
            winners.setdefault(candidate.label, candidate)
        return winners

    @property
    def shown(self) -> list[Candidate]:
        """The candidates that `mask` covers."""
        return list(self.candidates[:1] if self._winner_only else self.winners.values())

    @cached_property
    def mask(self) -> Map:
        """float32 (H, W) in [0, 1], at the upright photo's own size."""
        if not self.found:
            return np.zeros(self.shape, np.float32)
        first, *others = self.shown
        mask, region = first.mask.copy() if others else first.mask, first.logits > 0
        for other in others:
            own, soft = other.logits > 0, other.mask
            if (own & region).sum() < APART * min(own.sum(), region.sum()):
                # Things that touch share the pixels between them, so a maximum would leave a seam.
                np.minimum(np.add(mask, soft, out=mask), 1, out=mask)
            else:
                np.maximum(mask, soft, out=mask)
            region = region | own
        return mask

    @property
    def box(self) -> Bounds | None:
        """(x0, y0, x1, y1) around the mask, in pixels. None if it is empty."""
        return bounds(self.mask > 0.5)

    @property
    def maps(self) -> Mapping[str, Map]:
        """Each label's (H, W) map, in the order given. It is all zeros for a label not found."""
        return _Maps(self)

    @cached_property
    def label_map(self) -> NDArray[np.int32]:
        """(H, W): each pixel's winning label, by its index in `maps`, or -1 for none.

        Where maps overlap, the smaller region wins, as a spoon does on its table.
        """
        winners = np.full(self.shape, -1, np.int32)
        regions = [(c.mask > 0.5, label) for label, c in reversed(self.winners.items()) if label]
        for region, label in sorted(regions, key=lambda pair: -int(pair[0].sum())):
            winners[region] = list(self.scores).index(label)
        return winners

    def choose(self, index: int) -> Result:
        """The result whose mask is that candidate's alone."""
        if index not in range(len(self.candidates)):
            raise InputError(
                f"there is no candidate {index}: these {len(self.candidates)} count from 0"
            )
        chosen = self.candidates[index]
        ranked = chosen, *(other for other in self.candidates if other is not chosen)
        score = self.scores[chosen.label] if chosen.label else chosen.quality
        return replace(self, score=score, candidates=ranked, _winner_only=True)

    def draw(self, style: Style) -> Image.Image:
        """The picture that `style` describes."""
        labels = list(self.scores)
        layers = [(labels.index(c.label) if c.label else 0, c.mask) for c in self.shown]
        return style.draw(self._photo.load(), self.mask, layers)

    def cutout(
        self, background: Background = None, *, crop: bool = False, invert: bool = False
    ) -> Image.Image:
        """RGBA, with nothing left under clear pixels. On a colour, a photo or "blur", it is RGB."""
        return self.draw(Style("cutout", background, crop, invert))

    def overlay(self) -> Image.Image:
        """The photo with each label tinted in a colour of its own, and the rest dimmed."""
        return self.draw(Style("overlay"))

    def save(
        self,
        path: str | os.PathLike[str],
        kind: Kind = "cutout",
        *,
        background: Background = None,
        crop: bool = False,
        invert: bool = False,
    ) -> None:
        """Write a picture atomically, with the photo's colour profile and no other metadata."""
        picture = self.draw(Style(kind, background, crop, invert))
        write_atomically(Path(path), encode(picture, Path(path).suffix))

    def to_dict(self, *, masks: bool = True, alternatives: bool = False) -> dict[str, Any]:
        """For JSON. `masks` adds boxes and COCO run lengths, and `alternatives` theirs too."""
        return describe(self, masks, alternatives)

    def on(self, photo: Photo | StoredPhoto) -> Result:
        """The same answer on another copy of the photo, such as a small one for a preview."""
        masks = (replace(c, logits=c.logits.half(), photo=photo) for c in self.candidates)
        return replace(self, candidates=tuple(masks), _photo=photo)

    def light(self, source: ImageLike) -> Result:
        """The same result without the photo's pixels, which it reads from `source` when needed."""
        return self.on(StoredPhoto(source, self.shape, self.note))


class _Maps(Mapping[str, Map]):
    def __init__(self, result: Result) -> None:
        self._result = result

    def __getitem__(self, label: str) -> Map:
        if label not in self._result.scores:
            raise KeyError(label)
        if winner := self._result.winners.get(label):
            return winner.mask
        return np.zeros(self._result.shape, np.float32)

    def __contains__(self, label: object) -> bool:
        return label in self._result.scores  # Mapping's own would compute the map.

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.scores)

    def __len__(self) -> int:
        return len(self._result.scores)
