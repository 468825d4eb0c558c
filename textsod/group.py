"""Co-saliency: what a group of photos has in common, and where it is in each."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from psod_core.candidate import Candidate, regions
from psod_core.errors import InputError
from psod_core.images import ImageLike
from psod_core.masks import islands, overlaps, resize
from textsod.look import Look
from textsod.model.voting import SALIENCY_FLOOR
from textsod.qualifiers import qualifier
from textsod.result import Result
from textsod.scene import Scene
from textsod.steering import labelled, part, with_alternatives

SAMPLE = 20  # The photos that decide what is common. They are all that is held in memory.
NAMES = 6  # The nouns that are tried for the common thing.
BY_NAME, BY_LOOK, BY_SALIENCY = 0.5, 0.25, 0.25  # The votes on where it is in one photo.
SUPPORT = 0.1  # The power at which the regions' own belief in a noun counts.
STRANGER = 0.75  # A separate part that fits less well than this share of the best one is dropped.
ALIKE = 0.6  # The fit to the group's look at which a region is the thing, whatever its score.


def sources(images: Iterable[ImageLike]) -> list[ImageLike]:
    """The photos in forms that can be read twice, from any working folder."""
    one = isinstance(images, str | bytes | os.PathLike | Image.Image) or hasattr(images, "read")
    if (
        one
        or not isinstance(images, Iterable)
        or (isinstance(images, np.ndarray | Tensor) and images.ndim < 4)
    ):
        raise InputError("a group is a list of photos: put a single one in brackets")
    return [
        Path(image).absolute()
        if isinstance(image, str | os.PathLike)
        else image.read()
        if hasattr(image, "read")
        else image
        for image in images
    ]


def segment_group(
    encode: Callable[[ImageLike], Scene], images: Sequence[ImageLike], labels: list[str]
) -> Iterator[Result]:
    """A result for each photo, in order."""
    places = np.linspace(0, len(images) - 1, min(SAMPLE, len(images))).round().astype(int).tolist()
    sample = {place: encode(images[place]) for place in places}
    group = Group(list(sample.values()), labels) if sample else None
    for place, image in enumerate(images):
        assert group
        if place in sample:
            yield group.result(sample.pop(place), places.index(place))
        else:
            yield group.result(encode(image), None)


class Group:
    """What some photos have in common: what the labels name, or else the noun that fits best."""

    def __init__(self, scenes: Sequence[Scene], labels: list[str]) -> None:
        # The group can't improve on words that choose among like things, or on several labels.
        self.literal = len(labels) > 1 or any(
            qualifier(n, scenes[0].reading.phrases) for n in labels
        )
        self.named = bool(labels)
        self.labels = labels or [_common_name(scenes)]
        self._plain = [scene.segment(self.labels) for scene in scenes]
        masks = [
            _patches(s, [*r.winners.values()]) for s, r in zip(scenes, self._plain, strict=True)
        ]
        features = torch.stack([scene.reading.looks for scene in scenes])
        weights = torch.stack([mask.amax(0) for mask in masks])
        self.look = Look(features, weights)
        if not labels:  # Again, without what a guessed name took in from one photo alone.
            fits = torch.stack([self.look.fit(f, own) for own, f in enumerate(features)])
            self.look = Look(features, weights * fits.clamp(0.01, 1) ** 2)

    def result(self, scene: Scene, own: int | None) -> Result:
        """`own` is the photo's index among those that the group was made from."""
        plain = scene.segment(self.labels) if own is None else self._plain[own]
        if self.literal and plain.found:
            return plain
        label = max(sorted(plain.scores), key=plain.scores.__getitem__)
        named = plain if plain.found else scene.segment([label], threshold=0)
        salient = scene.segment().candidates
        options = [*named.candidates[:1], *salient]
        fit, masks = self.look.fit(scene.reading.looks, own), _patches(scene, options)
        votes = (
            BY_NAME * named.score * _patches(scene, named.candidates[:1])[0]
            + BY_LOOK * (2 * fit - 0.5).clamp(0, 1)
            + BY_SALIENCY * _patches(scene, salient[:1])[0]
        )
        best = int(overlaps(masks, votes[None] > votes.max() / 2).argmax())
        likeness = float(fit @ masks[best] / masks[best].sum().clamp_min(1e-6))
        if not options or (not plain.found and likeness < ALIKE):
            return plain
        winner = options[best] if self.named else _without_strangers(scene, options[best], fit)
        ranked = with_alternatives(scene.psod, winner, [*named.candidates, *salient])
        return replace(plain, candidates=tuple(labelled(ranked, label, named.score)))


def _without_strangers(scene: Scene, mask: Candidate, fit: Tensor) -> Candidate:
    """A name takes in look-alikes that the group's look tells apart."""
    numbers, count = islands(mask.logits > 0)
    fine = resize(fit.view(1, scene.reading.side, -1), len(numbers)).flatten()
    areas = numbers.flatten().bincount()[1:]
    fits = numbers.flatten().bincount(fine)[1:] / areas
    best = fits[areas >= 0.1 * areas.max()].max()
    kept = torch.arange(1, count + 1)[fits >= STRANGER * best]
    if len(kept) == count or best < ALIKE / 2:
        return mask
    return scene.psod.scored(part(mask.logits, torch.isin(numbers, kept))[None])[0]


def _common_name(scenes: Sequence[Scene]) -> str:
    """Of the nouns that the salient regions suggest, the one that best finds them again."""
    salient = [_patches(scene, scene.segment(min_quality=0).candidates) for scene in scenes]
    beliefs = [s.reading.nouns(masks) for s, masks in zip(scenes, salient, strict=True)]
    support = torch.stack([belief.amax(0) for belief in beliefs]).sqrt().mean(0)

    def worth(index: int) -> float:
        total, noun = 0.0, nouns[index]
        for scene, masks in zip(scenes, salient, strict=True):
            guess = scene.reading.guess(noun)
            agreement = overlaps(masks, guess.logits.flatten()[None] > 0).max()
            total += guess.score * (SALIENCY_FLOOR + float(agreement))
        return total * float(support[index] ** SUPPORT)

    nouns = scenes[0].reading.phrases.nouns
    likeliest: list[int] = support.topk(NAMES).indices.tolist()
    return nouns[max(likeliest, key=worth)]


def _patches(scene: Scene, candidates: Sequence[Candidate]) -> Tensor:
    """(K, N): how much of each patch each candidate covers. With none, one row of zeros."""
    side = scene.reading.side
    masks = regions(candidates).float() if candidates else torch.zeros(1, side, side)
    return resize(masks, side).flatten(1)
