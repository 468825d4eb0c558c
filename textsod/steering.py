"""Text steers PSOD: a label's map prompts the decoder, and the masks vote for the answer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from psod_core.candidate import Candidate, regions
from psod_core.masks import FAR, grow, islands, overlaps, resize
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene
from psod_core.window import Window
from textsod.config import SecondLook
from textsod.model import voting
from textsod.reading import Guess, Reading

PROMINENT = 0.12  # The share of a label's mask from which a separate part is offered alone.
PEAK = 8  # The patches whose mean is a map's peak.
WITHIN = 0.6  # An alternative has at least this share of itself in the label's mask.


def unsteered(psod: PSODScene, reading: Reading, guess: Guess, prompt: Prompt) -> list[Candidate]:
    """The label's map alone."""
    return psod.distinct(label_map(psod, reading, guess), prompt)


def steered(psod: PSODScene, reading: Reading, guess: Guess, prompt: Prompt) -> list[Candidate]:
    """The label's mask, then its alternatives."""
    prompt, settings = replace(prompt, logits=guess.logits), reading.config.steering
    if prompt.box:
        return psod.answer(prompt)
    logits, own = psod.decode(replace(prompt, points=())), label_map(psod, reading, guess)
    whole = joined(reading, guess, logits[0], own[0])
    if guess.close:
        whole, own = with_crops(whole, guess.close, reading.config.second_look), own[:0]
    if prompt.points:  # The user is correcting the answer, so there is no vote.
        return psod.corrected(whole, logits[0], prompt)
    # Mostly they agree. A near-duplicate of that mask gives it its seats, and needs no more work.
    rivals, same = torch.cat([logits[1:], own]), psod.config.selection.duplicate
    apart = (overlaps(rivals > 0, whole[None] > 0)[:, 0] < same).split([len(logits) - 1, len(own)])
    backing = int((~apart[0]).sum()) + settings.seats[1] * int((~apart[1]).sum())
    (first, _), (others, counts), (mapped, _) = (
        psod.merged(masks, prompt) for masks in (whole[None], logits[1:][apart[0]], own[apart[1]])
    )
    if not len(first) and not len(mapped):  # All of it is excluded.
        return []
    voters = psod.scored(torch.cat([first, others, mapped]))
    offered = voters[: len(first) + len(others)]
    if guess.close:  # The other voters had only the first look, so there is no vote.
        return with_alternatives(psod, voters[0], offered)
    seats = [settings.seats[0] + backing] * len(first) + counts + [settings.seats[1]] * len(mapped)
    votes = [voter.quality for voter in voters]
    if settings.vote:
        weights = [count * quality for count, quality in zip(seats, votes, strict=True)]
        votes = voting.agreement(regions(voters), regions(voters), weights)
    return with_alternatives(psod, voters[votes.index(max(votes))], offered)


def joined(reading: Reading, guess: Guess, decoded: Tensor, mapped: Tensor) -> Tensor:
    """The logits of every instance, from the decoder's first token's and the label map's."""
    settings, peak = reading.config.steering, guess.logits.flatten().topk(PEAK).values.mean()
    both = decoded.minimum(mapped).lerp(decoded.maximum(mapped), settings.lean)
    return both - settings.strictness * (peak - settings.sure).clamp_min(0)


def with_crops(
    whole: Tensor, crops: Sequence[tuple[Window, Tensor]], settings: SecondLook
) -> Tensor:
    """(S, S) logits, with both looks' in each crop. Where crops overlap, the earlier one counts."""
    first = settings.first * (whole / settings.first).tanh()
    rest = whole - first
    for window, closer in reversed(crops):
        rest = window.pasted(closer + settings.reach, rest)
    return rest + first


def with_alternatives(
    psod: PSODScene, winner: Candidate, others: Sequence[Candidate]
) -> list[Candidate]:
    """`winner`, then its separate parts and those of `others` that differ, likeliest first."""
    whole, kept = winner.logits > 0, [winner]
    numbers, count = islands(whole)
    shares = torch.bincount(numbers[whole], minlength=count + 1) / whole.sum()
    parts = (shares >= PROMINENT) & (shares < psod.config.selection.duplicate)
    if parts.any():
        kept += psod.scored(
            torch.stack([part(winner.logits, numbers == n) for n in parts.nonzero()])
        )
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


def label_map(psod: PSODScene, reading: Reading, guess: Guess) -> Tensor:
    """SFE's (1, S, S) logits, at the size of the decoder's."""
    return resize(reading.label_map(guess)[None], psod.config.mask_size)
