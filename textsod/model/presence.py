"""Whether what a label names is in the photo at all."""

import torch
from torch import Tensor, nn

from psod_core.layers import Standardise


class PresenceHead(nn.Module):
    """Judges the region that a label's map picked out. `Calibration` makes that a score."""

    def __init__(self, clues: int, width: int) -> None:
        super().__init__()
        self.standardise = Standardise(clues)
        self.judge = nn.Sequential(nn.Linear(clues + width + 2, 64), nn.GELU(), nn.Linear(64, 1))

    def forward(self, clues: Tensor, state: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
        """(B, L) logits from the region's clues, and the mixer's state and map within it."""
        pooled = (weights[..., None, :] @ state)[..., 0, :]
        size = logits.sigmoid().mean(-1).add(1e-3).log()
        summary = torch.stack([logits.amax(-1), size], -1) / 4
        presence: Tensor = self.judge(torch.cat([self.standardise(clues), pooled, summary], -1))
        return presence[..., 0]
