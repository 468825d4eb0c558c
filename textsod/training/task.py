"""What the training loop needs of a part that it trains."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from psod_core.precision import Precision, arithmetic, reduced
from textsod.checkpoint import Checkpoint

Figures = dict[str, float]


class Task(ABC):
    """A network with its data, losses and optimisers."""

    module: nn.Module
    optimisers: list[torch.optim.Optimizer]
    identity: object  # Tells one run's data from another's.
    # The defaults of the recipe's epochs and learning rate, and the fewest steps that they give.
    epochs: int
    rate: float
    fewest: int

    @abstractmethod
    def loss(self, positions: range, progress: float) -> Tensor:
        """For the photos at these places in the run's order, at this share of the run."""

    @abstractmethod
    def validate(self) -> tuple[Figures, Checkpoint]:
        """Figures on the validation photos, and the checkpoint as it stands."""

    def update(self, rate: float, step: int, steps: int, log: Sequence[Figures]) -> None:
        """Apply the gradients, on a cosine schedule with a short warm-up."""
        for optimiser in self.optimisers:
            warm = min(1, (step + 1) / (0.03 * steps))
            optimiser.param_groups[0]["lr"] = rate * warm * cosine(step / steps)
            optimiser.step()


def in_bf16(precision: Precision, device: torch.device) -> tuple[torch.autocast, torch.dtype]:
    """Training's number format: bf16 if the encoders' is. Gradients in fp16 would need scaling."""
    own: Precision = "bf16" if precision == "bf16" else "fp32"
    return reduced(own, device), arithmetic(own, device)


def cosine(progress: float) -> float:
    """From 1 down to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def in_epochs[T](items: Sequence[T], positions: range, seed: int) -> Iterator[tuple[T, str]]:
    """The items at these places in a run, each with a seed. Every epoch has its own order."""
    for position in positions:
        epoch, place = divmod(position, len(items))
        yield items[_order(len(items), seed + 7919 * epoch)[place]], f"{seed} {position}"


@lru_cache(4)
def _order(count: int, seed: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).tolist()
