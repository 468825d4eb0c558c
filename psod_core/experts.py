"""The expert switch: a feed-forward layer for masks (P-FFN), and one for their quality (Q-FFN)."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

# timm's blocks pass their feed-forward layer nothing but tokens. Each thread has its own value.
_JUDGING = ContextVar("judging", default=False)


class Experts(nn.Module):
    """Both start as the same layer, so that a pretrained backbone serves either task."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.p_ffn, self.q_ffn = layer, copy.deepcopy(layer)

    def forward(self, tokens: Tensor) -> Tensor:
        update: Tensor = (self.q_ffn if _JUDGING.get() else self.p_ffn)(tokens)
        return update


def add_experts(blocks: nn.Module) -> None:
    """Put a switch in place of the MLP of every block within `blocks`."""
    for block in list(blocks.modules()):
        if isinstance(layer := getattr(block, "mlp", None), nn.Module):
            block.add_module("mlp", Experts(layer))


@contextmanager
def judging() -> Iterator[None]:
    """Within this, every switch takes its Q-FFN."""
    token = _JUDGING.set(True)
    try:
        yield
    finally:
        _JUDGING.reset(token)
