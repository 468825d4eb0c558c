"""New pictures from cached features, without running the encoders again."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.layers import mirror, to_grid, to_tokens
from textsod.model.sfe import SCALE

GRIDS = ("guide", "layers", "dense")


class View(NamedTuple):
    """A photo's features, as `load_features` gives them, and any number of its masks."""

    features: dict[str, Tensor]
    masks: Tensor  # (K, S, S)

    def mirrored(self) -> View:
        """With left and right swapped."""
        turned = {name: mirror(self.features[name]) for name in GRIDS}
        turned["rgb"] = self.features["rgb"].flip(-1)
        return View(self.features | turned, self.masks.flip(-1))

    def beside(self, other: dict[str, Tensor], share: float, axis: int, first: bool) -> View:
        """Squeezed into a share of an axis (-1 or -2). Another photo, unmasked, has the rest."""

        def joined(own: Tensor, theirs: Tensor, patch: int = 1) -> Tensor:
            side = own.shape[axis] // patch
            count = min(max(round(share * side), 1), side - 1)
            parts = [
                grid.unflatten(axis, (side, patch))
                .index_select(axis - 1, ((torch.arange(kept) + 0.5) * side / kept).long())
                .flatten(axis - 1, axis)
                for grid, kept in ((own, count), (theirs, side - count))
            ]
            return torch.cat(parts if first else parts[::-1], axis)

        own = self.features
        features = {
            name: to_tokens(joined(to_grid(own[name][None]), to_grid(other[name][None])))[0]
            for name in GRIDS
        }
        features["rgb"] = joined(own["rgb"], other["rgb"], SCALE)
        features["whole"] = normalize(other["whole"].lerp(own["whole"], share), dim=0)
        return View(features, joined(self.masks, torch.zeros_like(self.masks), SCALE))
