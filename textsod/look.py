"""How a thing looks in a group of photos, as one direction among the saliency encoder's features.

A photo is always judged by the others, so that what only it shows can't vouch for itself.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize


class Look:
    """From P photos' (P, N, C) features, and (P, N) weights for where the thing is in each."""

    def __init__(self, features: Tensor, weights: Tensor) -> None:
        rest = 1.01 - weights
        self._centre = torch.einsum("pn,pnc->c", rest, features) / rest.sum()
        self._means = normalize(torch.einsum("pn,pnc->pc", weights, self._place(features)), dim=-1)
        self._typical = 1.0
        own = [
            self.fit(patches, index) @ weights[index] / weights[index].sum()
            for index, patches in enumerate(features)
            if weights[index].any()
        ]
        self._typical = max(float(torch.stack(own).median()), 0.1) if own else 1

    def _place(self, features: Tensor) -> Tensor:
        return normalize(features - self._centre, dim=-1)

    def fit(self, features: Tensor, own: int | None) -> Tensor:
        """(N,): about 1 on the thing and 0 off it. `own` is the photo's index, if it has one."""
        total = self._means.sum(0) - (0 if own is None else self._means[own])
        return self._place(features) @ normalize(total, dim=0, eps=1e-3) / self._typical
