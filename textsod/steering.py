"""Text steers PSOD: a label's map prompts the decoder, and the masks vote for the answer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from psod_core.candidate import Candidate, regions
from psod_core.masks import FAR, grow, islands, overlaps, resize
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from textsod.model import voting
from textsod.reading import Guess, Reading

PROMINENT = 0.12  # The share of a label's mask from which a separate part is offered alone.
WITHIN = 0.6  # An alternative has at least this share of itself in the label's mask.


def unsteered(psod: PSODScene, reading: Reading, guess: Guess, prompt: Prompt) -> list[Candidate]:
    """The label's map alone."""
    return psod.distinct(_label_map(psod, reading, guess), prompt)


def steered(psod: PSODScene, reading: Reading, guess: Guess, prompt: Prompt) -> list[Candidate]:
    """The label's mask, then its alternatives."""
    prompt, settings = replace(prompt, logits=guess.logits), reading.config.steering
    if prompt.box:
        return psod.answer(prompt)
    logits, label_map = psod.decode(replace(prompt, points=())), _label_map(psod, reading, guess)
    whole = torch.lerp(*torch.stack([logits[0], label_map[0]]).aminmax(dim=0), settings.lean)
    if prompt.points:  # The user is correcting the answer, so there is no vote.
        return psod.corrected(whole, logits[0], prompt)
    (first, _), (others, counts), (mapped, _) = (
        psod.merged(masks, prompt) for masks in (whole[None], logits[1:], label_map)
    )
    if not len(first) and not len(mapped):  # All of it is excluded.
        return []
    voters = psod.scored(torch.cat([first, others, mapped]))
    seats = [settings.seats[0]] * len(first) + counts + [settings.seats[1]] * len(mapped)
    votes = [voter.quality for voter in voters]
    if settings.vote:
        weights = [count * quality for count, quality in zip(seats, votes, strict=True)]
        votes = voting.agreement(regions(voters), regions(voters), weights)
    winner = voters[votes.index(max(votes))]
    return with_alternatives(psod, winner, voters[: len(first) + len(others)])


def with_alternatives(
    psod: PSODScene, winner: Candidate, others: Sequence[Candidate]
) -> list[Candidate]:
    """`winner`, then its separate parts and those of `others` that differ, likeliest first."""
    whole, kept = winner.logits > 0, [winner]
    numbers, count = islands(whole)
    shares = torch.bincount(numbers[whole], minlength=count + 1) / whole.sum()
    for number in (shares >= PROMINENT).nonzero()[:, 0]:
        if not psod.repeats(logits := part(winner.logits, numbers == number), kept):
            kept += psod.scored(logits[None])
    kept += [other for other in others if whole[other.logits > 0].float().mean() >= WITHIN]
    rest = psod.unlike(kept)[1 : psod.config.tokens]
    return [winner, *sorted(rest, key=lambda c: -c.quality * float((c.logits > 0).sum()))]


def labelled(ranked: Sequence[Candidate], label: str, score: float) -> list[Candidate]:
    """A mask's match is the label's score, times its IoU with the first mask."""
    fits = overlaps(regions(ranked), regions(ranked[:1]))[:, 0].tolist() if ranked else []
    return [replace(c, label=label, match=score * fit) for c, fit in zip(ranked, fits, strict=True)]


def part(logits: Tensor, region: Tensor) -> Tensor:
    """(S, S) logits cut down to a boolean region. Their own soft edge stays."""
    return torch.where(region, logits, torch.where(grow(region), -logits.abs(), -FAR))


def _label_map(psod: PSODScene, reading: Reading, guess: Guess) -> Tensor:
    return resize(reading.label_map(guess)[None], psod.config.mask_size)
