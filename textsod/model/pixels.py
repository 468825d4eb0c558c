"""Per-pixel embeddings in factored form, which spares writing out D numbers for each pixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from psod_core.layers import resample


class Pixels(NamedTuple):
    """N unit vectors for each photo: `dense`, upsampled, plus `hidden @ basis`, times `scale`."""

    dense: Tensor  # (B, n, D)
    hidden: Tensor  # (B, N, C)
    basis: Tensor  # (C, D)
    scale: Tensor  # (B, N, 1)

    @classmethod
    def of(cls, dense: Tensor, hidden: Tensor, basis: Tensor) -> Pixels:
        """The unit `dense` vectors count as unit between patches too."""
        with torch.no_grad():  # The length's gradient is tiny, as cosines with text are.
            inner = 2 * resample(dense @ basis.T, hidden.shape[1]) + hidden @ (basis @ basis.T)
            scale = (1 + (hidden * inner).sum(-1, keepdim=True)).clamp_min(1e-4).rsqrt()
        return cls(dense, hidden, basis, scale)

    def cosines(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, L) with (B, L, D) unit vectors: those of `dense`, and those of the pixels."""
        frozen = resample(self.dense @ text.mT, self.hidden.shape[1])
        return frozen, (frozen + self.hidden @ (self.basis @ text.mT)) * self.scale

    def coarse_cosines(self, frozen: Tensor, text: Tensor) -> Tensor:
        """(B, n, V) with (V, D) unit vectors, given those of `dense`."""
        hidden, scale = (resample(part, frozen.shape[1]) for part in (self.hidden, self.scale))
        return (hidden @ (self.basis @ text.T)).add_(frozen).mul_(scale)

    def pooled(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """(B, K, D) means of `dense` and of the pixels, by (B, K, N) weights. Neither is unit."""
        coarse = resample(weights.mT, self.dense.shape[1]).mT
        frozen = coarse / coarse.sum(-1, keepdim=True).clamp_min(1e-9) @ self.dense
        shares = weights / weights.sum(-1, keepdim=True).clamp_min(1e-9)
        return frozen, frozen + shares @ self.hidden @ self.basis

    def at(self, points: Tensor) -> Tensor:
        """(B, P, D), at (B, P) indices."""
        grid = torch.eye(self.dense.shape[1], device=points.device)[None]
        shares = resample(grid, self.hidden.shape[1])[0, points]
        rows = torch.arange(len(points), device=points.device)[:, None]
        whole = shares @ self.dense + self.hidden[rows, points] @ self.basis
        return whole * self.scale[rows, points]

    def drift(self) -> Tensor:
        """The mean squared length of what is added to `dense`."""
        return (self.hidden @ (self.basis @ self.basis.T) * self.hidden).sum(-1).mean()
