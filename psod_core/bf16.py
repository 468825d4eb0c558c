"""A ViT's layers in bf16, arranged for the CPUs that have instructions for it."""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """A frozen `nn.Linear` whose weights are put in oneDNN's layout once, not on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.bfloat16(), 256)
        self.bias = None if linear.bias is None else linear.bias.detach().bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = torch.ops.mkldnn._linear_pointwise(
            x.bfloat16(), self.packed, self.bias, "none", [], ""
        )
        return out


def has_bf16() -> bool:
    """Whether the CPU multiplies bf16 itself."""
    abilities = torch.cpu.get_capabilities()
    return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
