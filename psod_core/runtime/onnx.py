"""A torch module as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def to_onnx(module: nn.Module, inputs: Sequence[Tensor], path: Path, **options: Any) -> None:
    """With its weights within. `options` are `torch.onnx.export`'s."""
    torch.onnx.export(
        module.eval(), (*inputs,), path, external_data=False, verbose=False, **options
    )
