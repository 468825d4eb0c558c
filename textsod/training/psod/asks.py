"""What to ask the decoder of a photo: nothing, or a map, box and clicks as a user would give."""

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from psod_core.masks import resize
from psod_core.prompts import Box, Point, Prompt
from textsod.training.psod.items import Loaded

MIN_AREA = 0.004
GRID = 48  # Clicks are placed on this grid, and maps on half of it.


class Ask(NamedTuple):
    """A prompt and its (J, S, S) right answers. With any prompt, the first is token 0's."""

    prompt: Prompt | None
    truths: Tensor


def asks(photo: Loaded, rng: random.Random, prompts: bool) -> list[Ask]:
    """For one step."""
    found = [Ask(None, photo.truths)] if len(photo.truths) else []
    if not prompts:
        return found
    if found and photo.truths[0].mean() >= MIN_AREA and rng.random() < 0.2:
        whole, parts = photo.truths[0], photo.truths[1:]
        parts = parts[(parts * whole).sum((1, 2)) > 0.9 * parts.sum((1, 2))]
        found.append(_ask(whole, parts, _rough_map(whole, rng), [], rng))
    for name in rng.sample(list(photo.maps), len(photo.maps)):
        (whole,) = photo.read([photo.sample.regions[name]])
        area = float(whole.mean())
        if area < MIN_AREA or (found and rng.random() > (area / 0.06) ** 0.5):
            continue
        instances = photo.sample.instances[name]
        parts = photo.read(instances) if len(instances) > 1 else whole[:0].view(0, *whole.shape)
        areas = parts.mean((1, 2))
        order = areas.argsort(descending=True)[:4]
        prominent = order[areas[order] >= max(MIN_AREA, 0.12 * area)]
        others = [logits for other, logits in photo.maps.items() if other != name]
        found.append(_ask(whole, parts[prominent], photo.maps[name], others, rng))
        if len(found) == 3:
            break
    return found


def _ask(
    whole: Tensor, parts: Tensor, logits: Tensor, others: list[Tensor], rng: random.Random
) -> Ask:
    """`whole` is all of one name, `parts` its prominent instances, and `others` other maps."""
    one = parts[rng.randrange(len(parts))] if len(parts) else whole
    # The text model is surer and more often right on the photos that it was trained on.
    logits = logits * rng.uniform(0.8, 1.1) + rng.choice([0, 0, 0.6, 1.2]) * _noise(len(logits))
    kind = rng.choices(["map", "corrected", "box", "click"], [0.36, 0.38, 0.11, 0.15])[0]
    if kind == "map":
        return Ask(Prompt(logits), torch.cat([whole[None], parts]))
    if kind == "box":
        clicks = _clicks(one, torch.zeros_like(one), 1, rng) if rng.random() < 0.2 else ()
        return Ask(
            Prompt(logits if rng.random() < 0.4 else None, _box(one, rng), clicks), one[None]
        )
    if kind == "click":
        clicks = _clicks(one, torch.zeros_like(one), 1, rng)
        if not len(parts):
            return Ask(Prompt(points=clicks), one[None])
        if rng.random() < 0.4:
            clicks += _clicks(one, whole, 1, rng)
            return Ask(Prompt(points=clicks), one[None])
        return Ask(Prompt(points=clicks), torch.stack([one, whole]))
    prompt, whole = _mistaken(whole, one, logits, others, rng)
    assert prompt.logits is not None
    guess = (resize(prompt.logits[None], len(whole))[0] > 0).float()
    clicks = _clicks(whole, guess, rng.choice([1, 1, 1, 2, 3]), rng)
    return Ask(replace(prompt, points=clicks), whole[None])


def _mistaken(
    whole: Tensor, one: Tensor, logits: Tensor, others: list[Tensor], rng: random.Random
) -> tuple[Prompt, Tensor]:
    """A map that may have too much or too little, and the mask that the user is after."""
    mistake = rng.randrange(7)
    if mistake == 0 and others:
        logits = logits.maximum(rng.choice(others))
    elif mistake == 1 and one is not whole and (whole - one).mean() >= MIN_AREA:
        whole = (whole - one).clamp_min(0)
    elif mistake == 2:
        lost = resize(one[None], len(logits))[0] if one is not whole else _noise(len(logits)) > 0.3
        logits = logits.lerp(logits.clamp_max(-rng.uniform(1, 5)), (2 * lost.float()).clamp_max(1))
    return Prompt(logits), whole


def _noise(side: int) -> Tensor:
    return 1.5 * resize(torch.randn(1, 6, 6), side)[0]


def _rough_map(mask: Tensor, rng: random.Random) -> Tensor:
    soft = resize(resize(mask[None], rng.choice([12, 16, 24])), GRID // 2)[0]
    return 11 * soft - 6


def _box(mask: Tensor, rng: random.Random) -> Box:
    rows, columns = (mask >= mask.max() / 2).nonzero().T / len(mask)
    x0, x1, y0, y1 = (float(edge) for at in (columns, rows) for edge in at.aminmax())
    x1, y1 = x1 + 1 / len(mask), y1 + 1 / len(mask)
    left, top, right, bottom = (
        size * max(rng.gauss(0.04, 0.06), -0.02) for size in (x1 - x0, y1 - y0) * 2
    )
    return max(x0 - left, 0), max(y0 - top, 0), min(x1 + right, 1), min(y1 + bottom, 1)


def _clicks(truth: Tensor, guess: Tensor, count: int, rng: random.Random) -> tuple[Point, ...]:
    """One near the middle of each of the largest errors."""
    wanted, got = (resize(torch.stack([truth, guess]), GRID) > 0.5).numpy()
    errors = np.pad(np.stack([got & ~wanted, wanted & ~got]), ((0, 0), (1, 1), (1, 1)))
    depth = np.stack([ndimage.distance_transform_edt(error) for error in errors])
    clicks: list[Point] = []
    while len(clicks) < count and depth.any():
        middle = np.argwhere(depth >= depth.max() * rng.choice([1, 0.7, 0.4]))
        this, y, x = middle[rng.randrange(len(middle))].tolist()
        clicks.append(((x - rng.random()) / GRID, (y - rng.random()) / GRID, bool(this)))
        numbers, _ = ndimage.label(errors[this])
        depth[this][numbers == numbers[y, x]] = 0
    return tuple(clicks)
