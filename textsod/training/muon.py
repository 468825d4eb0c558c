"""Muon (Jordan et al., 2024): momentum, with each matrix's update made orthogonal.

In the few thousand steps that a CPU allows, it gets further than AdamW. torch's own Muon always
computes in bf16, which most CPUs can only emulate, and takes no convolutions.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# A quintic that drives every singular value towards 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
MOMENTUM, DECAY = 0.95, 0.05


def muon_and_adam(module: torch.nn.Module, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Muon for the matrices. Biases, norms, positions and thin layers are left to AdamW."""
    matrices: list[Tensor] = []
    rest: list[Tensor] = []
    for name, weight in module.named_parameters():
        wide = weight.ndim > 1 and min(weight.flatten(1).shape) >= 16
        (matrices if wide and not name.endswith("position") else rest).append(weight)
    return [
        Muon(matrices, dtype),
        torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=CUBIC, alpha=QUINTIC), matrix, beta=LINEAR
        )
    return matrix


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so that both take one learning rate."""

    def __init__(self, weights: Iterable[Tensor], dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": 0.0})
        self.dtype = dtype  # That updates are made orthogonal in.

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                average = self.state[weight].setdefault("average", torch.zeros_like(weight))
                average.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalise(
                    weight.grad.lerp(average, MOMENTUM).flatten(1).to(self.dtype)
                )
                size = 0.2 * max(update.shape) ** 0.5
                weight.sub_(size * update.reshape_as(weight) + DECAY * weight, alpha=group["lr"])
