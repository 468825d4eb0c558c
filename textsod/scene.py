"""One encoded photo, which answers any number of prompts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict

import torch
from torch import Tensor

from psod_core.candidate import Candidate, regions
from psod_core.errors import InputError
from psod_core.images import ImageLike
from psod_core.masks import resize
from psod_core.prompts import Box, Point, Prompt
from psod_core.scene import PSODScene, check_share
from textsod import choosing
from textsod.model import voting
from textsod.prompts import Text, parse_labels
from textsod.qualifiers import qualifier
from textsod.reading import Guess, Reading
from textsod.result import Result
from textsod.second_look import Encode, looked_again
from textsod.steering import labelled, steered, unsteered, with_alternatives
from textsod.suggestions import suggest

Select = Literal["all", "winner"]
REMEMBERED = 16


class Options(TypedDict, total=False):
    """The keywords of `Scene.segment`."""

    select: Select
    threshold: float | None
    min_quality: float | None
    exclude: Text
    box: Box | None
    points: Iterable[Point] | None
    steer: bool


class _Found(NamedTuple):
    score: float
    candidates: list[Candidate]  # Empty if the label isn't there.


class Scene:
    """Made by `Pipeline.encode`. The aligned encoder runs on its first text prompt."""

    def __init__(self, psod: PSODScene, reading: Reading, encode: Encode) -> None:
        self.psod, self.reading, self._encode = psod, reading, encode
        self._guesses: dict[str, Guess] = {}

    @property
    def shape(self) -> tuple[int, int]:
        """The upright photo's (H, W)."""
        return self.psod.photo.shape

    def segment(
        self,
        text: Text = None,
        *,
        select: Select = "all",
        threshold: float | None = None,
        min_quality: float | None = None,
        exclude: Text = None,
        box: Box | None = None,
        points: Iterable[Point] | None = None,
        steer: bool = True,
    ) -> Result:
        """Find what `text` names, or with no text the most salient thing.

        A string is split into labels at commas and "and". `mask` covers every label found, or with
        `select="winner"` the vote's winner alone. A label is found when its score reaches
        `threshold`, which defaults to the checkpoint's; 0 gives the best guess, however poor.
        Candidates whose quality is under `min_quality` are dropped. What `exclude` names is cut
        out. `box` is (x0, y0, x1, y1) and each point (x, y, whether it is wanted), in pixels.
        `steer=False` gives the text model's own maps, without PSOD's decoder.
        """
        labels, unwanted = (parse_labels(words, self.reading.phrases) for words in (text, exclude))
        if select not in ("all", "winner"):
            raise InputError(f"select must be 'all' or 'winner', not {select!r}")
        check_share("threshold", threshold)
        check_share("min_quality", min_quality)
        prompt = replace(Prompt.from_pixels(self.shape, box, points), without=self._union(unwanted))
        if not labels:
            masks = self.psod.answer(prompt)
            score = max((mask.quality for mask in masks), default=0.0)
            kept = self.psod.good(masks, min_quality) if score >= (threshold or 0) else []
            return self._result(score, {}, kept, prompt, select)

        prompts = self._share(prompt, labels)
        found = {label: self._find(label, prompts[label], threshold, steer) for label in labels}
        scores = {label: answer.score for label, answer in found.items()}
        by_label = {
            label: good
            for label, answer in found.items()
            if (
                good := self.psod.good(
                    labelled(answer.candidates, label, answer.score), min_quality
                )
            )
        }
        ranked = [by_label[label] for label in self._rank(by_label, scores)]
        candidates = [masks[0] for masks in ranked] + [m for masks in ranked for m in masks[1:]]
        score = scores[str(candidates[0].label)] if candidates else max(scores.values())
        return self._result(score, scores, candidates, prompt, select)

    def _result(
        self,
        score: float,
        scores: dict[str, float],
        candidates: list[Candidate],
        prompt: Prompt,
        select: Select,
    ) -> Result:
        bound = tuple(replace(candidate, prompt=prompt) for candidate in candidates)
        return Result(score, scores, bound, self.psod.photo, select == "winner")

    def correct(self, result: Result, points: Iterable[Point]) -> Result:
        """A result's mask with clicks applied: "this" adds to the winner, "not this" takes away."""
        if not result.found:
            return self.segment(points=points)
        prompt, amended = Prompt.from_pixels(self.shape, None, points), []
        for shown in result.shown:
            own = tuple(p for p in prompt.points if not p[2] or shown is result.candidates[0])
            masks = self.psod.amended(shown.logits, Prompt(points=own))[:1] if own else [shown]
            amended += [replace(mask, label=shown.label, match=shown.match) for mask in masks]
        return self._result(result.score, dict(result.scores), amended, prompt, "all")

    def suggest(self, count: int = 5) -> list[str]:
        """Up to so many English nouns for what is in the photo."""
        return suggest(self.psod, self.reading, count)

    def score_masks(self, masks: Iterable[ImageLike]) -> list[float]:
        """MQP's quality in [0, 1] for each mask: an array, a picture or a file, from any tool."""
        return self.psod.score_masks(masks)

    def looked_again(self, label: str) -> bool:
        """Whether the label gets a second look, on a crop."""
        return bool(self._guess(label).close)

    def _find(
        self, label: str, prompt: Prompt | None, threshold: float | None, steer: bool = True
    ) -> _Found:
        """The label's candidates. `prompt` is None if a box has ruled the label out."""
        if threshold is None:
            threshold = self.reading.config.calibration.threshold
        words = qualifier(label, self.reading.phrases)
        if words and prompt and not prompt.shows:
            things = self._find(words.thing, prompt, threshold, steer)
            choice = choosing.choose(self.psod, self.reading, things.candidates, words)
            if choice:
                return _Found(things.score, with_alternatives(self.psod, choice, things.candidates))
            if words.rule:
                return _Found(things.score, things.candidates if threshold == 0 else [])
        guess = self._guess(label) if steer else self.reading.guess(label)
        clicks = [(x, y) for x, y, this in prompt.points if this] if prompt else []
        if prompt is None or (guess.score < threshold and not clicks):
            return _Found(guess.score, [])
        side = len(guess.logits)
        agrees = any(guess.logits[int(y * side), int(x * side)] > 0 for x, y in clicks)
        if guess.score < threshold and not agrees:  # The user sees it where the map doesn't.
            return _Found(guess.score, self.psod.answer(prompt))
        answer = steered if steer else unsteered
        return _Found(guess.score, answer(self.psod, self.reading, guess, prompt))

    def _guess(self, label: str) -> Guess:
        """The last few are kept, since each click asks again."""
        if (guess := self._guesses.get(label)) is None:
            first = self.reading.guess(label)
            guess = looked_again(self._encode, self.psod.photo, self.reading, label, first)
            self._guesses = dict([*self._guesses.items(), (label, guess)][-REMEMBERED:])
        return guess

    def _union(self, labels: list[str]) -> Tensor | None:
        """The logits of all of these that are there, grown by a pixel so that no rim is left."""
        found = [self._find(label, Prompt(), None).candidates for label in labels]
        masks = [candidates[0].logits for candidates in found if candidates]
        grown = self.psod.config.selection.sharpness
        return torch.stack(masks).amax(0) + grown if masks else None

    def _share(self, prompt: Prompt, labels: list[str]) -> dict[str, Prompt | None]:
        """A "this" click is for the likeliest label there, and a box for those that reach it."""
        if len(labels) == 1 or not prompt.shows:
            return dict.fromkeys(labels, prompt)
        side, names = self.psod.config.mask_size, sorted(labels)
        odds = torch.stack([_odds(self._guess(label), side) for label in names])
        peaks = (odds * prompt.inside(side)).amax((1, 2))
        shares: dict[str, Prompt | None] = {}
        for index, label in enumerate(names):
            points = tuple(
                (x, y, this)
                for x, y, this in prompt.points
                if not this or odds[:, int(y * side), int(x * side)].argmax() == index
            )
            reached = prompt.box is None or peaks[index] >= peaks.max() / 2
            wanted = reached or any(this for _, _, this in points)
            shares[label] = replace(prompt, points=points) if wanted else None
        return shares

    def _rank(self, by_label: dict[str, list[Candidate]], scores: dict[str, float]) -> list[str]:
        """The text-free candidates vote among the labels."""
        labels = list(by_label)
        prominences = [0.0] * len(labels)
        if len(labels) > 1 and (voters := self.psod.answer(Prompt())):
            masks = regions([candidates[0] for candidates in by_label.values()])
            prominences = voting.agreement(masks, regions(voters), [v.quality for v in voters])
        return [labels[i] for i in voting.rank(labels, [scores[n] for n in labels], prominences)]


def _odds(guess: Guess, side: int) -> Tensor:
    return guess.score * resize(guess.logits[None], side)[0].sigmoid()
