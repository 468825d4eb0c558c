"""One mask of several like things, split into a region for each."""

import torch
from scipy import ndimage
from torch import Tensor

from psod_core.masks import deepest, grow, islands
from psod_core.prompts import Prompt
from psod_core.scene import PSODScene

MOST, SHARED, PIECE, GAP = 16, 0.5, 0.3, 0.04
SMALLEST = 0.06  # Of the largest instance. Anything less is a stray piece of another.


def instances(psod: PSODScene, whole: Tensor) -> list[Tensor]:
    """(S, S) booleans within `whole`. The decoder is asked what a click on each means."""
    side, rest, found = len(whole), whole.clone(), list[Tensor]()
    for _ in range(MOST):
        x, y, depth = deepest(rest.numpy())
        if depth < 2:
            break
        prompt = Prompt(points=(((x + 0.5) / side, (y + 0.5) / side, True),))
        thing = prompt.enforce(psod.decode(prompt)[0]) > 0
        numbers, _ = islands(thing & rest)
        piece = numbers == numbers[y, x]
        rest &= ~piece
        beside = [region for region in found if (region & grow(piece)).any()]
        owner = max(beside, key=lambda region: int((region & thing).sum()), default=None)
        # A piece is the rest of its neighbour if a click on it means that too, or if it is small.
        if owner is not None and (
            (owner & thing).sum() > SHARED * owner.sum() or piece.sum() < PIECE * owner.sum()
        ):
            owner |= piece
        else:
            found.append(piece)
        if rest.sum() < SMALLEST * max(region.sum() for region in found):
            break
    if not found:
        return [whole]
    largest = max(int(region.sum()) for region in found)
    found = [region for region in found if region.sum() >= SMALLEST * largest]
    owners = torch.stack([~torch.stack(found).any(0), *found]).byte().argmax(0)
    gap, nearest = ndimage.distance_transform_edt(owners == 0, return_indices=True)
    owners = owners[tuple(torch.from_numpy(nearest))]
    # What is left joins the nearest instance, unless it is an island far from them all.
    numbers, _ = islands(whole)
    near = torch.isin(numbers, numbers[whole & torch.from_numpy(gap <= GAP * side)].unique())
    return [near & (owners == number) for number in range(1, len(found) + 1)]
