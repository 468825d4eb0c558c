"""Which of several like things a label's qualifier means."""

from collections.abc import Sequence

import torch
from torch import Tensor

from psod_core.candidate import Candidate
from psod_core.masks import grow, resize
from psod_core.scene import PSODScene
from textsod.colours import has_colour
from textsod.instances import PIECE, instances
from textsod.qualifiers import Qualifier, Rule
from textsod.reading import Reading
from textsod.steering import part

COLOURED = 0.06  # The least share of a thing that has to be of a colour for it to go by that.
CONTRAST = 0.01  # The least lead, as a cosine, by which a description tells things apart.


def choose(
    psod: PSODScene, reading: Reading, things: Sequence[Candidate], words: Qualifier
) -> Candidate | None:
    """None if nothing fits, or if looks don't tell the things apart."""
    if not things:
        return None
    logits = things[0].logits
    regions = torch.stack(instances(psod, logits > 0))
    if words.rule:
        chosen = _by_rule(regions, words.rule, words.plural)
    elif words.colour:
        coloured = has_colour(psod.photo.square(len(logits))[0], words.colour)
        shares = _means(coloured.float(), _torsos(regions) if words.dress else regions)
        areas = regions.sum((1, 2))
        most = shares[areas >= PIECE * areas.max()].max()  # A stray shoe doesn't set the bar.
        chosen = shares >= max(COLOURED, 0.4 * float(most))
        chosen &= areas[chosen].sum() >= PIECE * areas.median()
    else:
        contrast = resize(reading.contrast(words.phrase, words.thing)[None], len(logits))[0]
        fits = torch.stack([contrast[region].quantile(0.9) for region in regions])
        low, high = fits.aminmax()
        chosen = (fits > (low + 2 * high) / 3) & (high - low >= CONTRAST)
    if not chosen.any():
        return None
    return psod.scored(part(logits, regions[chosen].any(0))[None])[0]


def _means(values: Tensor, regions: Tensor) -> Tensor:
    return (values * regions).sum((1, 2)) / regions.sum((1, 2))


def _torsos(regions: Tensor) -> Tensor:
    """Weights that count the upper half most: a player is "in" the shirt's colour."""
    above = regions.sum(2).cumsum(1) / regions.sum((1, 2))[:, None]
    return regions * torch.where((above > 0.1) & (above < 0.6), 1, 0.25)[..., None]


def _by_rule(regions: Tensor, rule: Rule, plural: bool) -> Tensor:
    """(K,) booleans: the extreme one, or for a plural all that are nearer to that extreme."""
    at = torch.linspace(-1, 1, regions.shape[-1])
    x, y = _means(at, regions), _means(at[:, None], regions)
    area, height = regions.sum((1, 2)).float().sqrt(), regions.any(2).sum(1).float()
    sides = {"left": -at, "right": at, "top": -at[:, None], "bottom": at[:, None]}
    if rule in sides:
        keys = _means(sides[rule], regions)
        if len(regions) == 1 and not (regions & (sides[rule] > 0)).any():
            return torch.zeros(1, dtype=torch.bool)  # The only one is wholly on the other side.
    elif rule == "middle":
        along = x if x.std(correction=0) >= y.std(correction=0) else y
        keys = -(along - (along.quantile(0.5) if len(along) % 2 else 0)).abs()
    else:
        keys = {"biggest": area, "smallest": -area, "tallest": height, "shortest": -height}[rule]
    if plural:
        return keys >= (keys.min() + keys.max()) / 2
    best = int(keys.argmax())
    if rule not in sides:
        return torch.arange(len(keys)) == best
    # A piece that touches it, and is about as far to that side, is more likely part of it.
    spreads = (_means(sides[rule] ** 2, regions) - keys**2).clamp_min(0).sqrt()
    touching = (regions & grow(regions[best])).any(2).any(1)
    return touching & (keys[best] - keys <= spreads.maximum(spreads[best]))
