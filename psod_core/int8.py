"""Int8 linear layers for x86 CPUs, on the oneDNN kernels that ship in torch."""

import torch
from torch import Tensor, nn


def has_vnni() -> bool:
    """Whether the CPU has an int8 dot product that accumulates in 32 bits."""
    abilities = torch.cpu.get_capabilities()
    return bool(abilities.get("avx512_vnni") or abilities.get("avx_vnni"))


class Int8Linear(nn.Module):
    """A frozen `nn.Linear` with a scale for each output channel and a range for each token.

    A ViT has a few tokens whose values dwarf the rest, so one range for a whole tensor would
    round most tokens to nothing.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights overflow.
        limit = 127 if has_vnni() else 63
        self.scale = weight.abs().amax(1).clamp_min(1e-12) / limit
        rounded = (weight / self.scale[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self.zero_point = torch.zeros(len(weight), dtype=torch.long)
        bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().float()
        # What a token's offset adds to each output, and the bias.
        self.constants = torch.stack([rounded.sum(1) * self.scale, bias])

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp_min(1e-12) / 254
        # Zero gets a level of its own. Most of a GELU's outputs are there, and would all err alike.
        zero = (-low / step).ceil()
        levels = torch.addcdiv(zero + 0.5, rows, step).to(torch.uint8)
        out: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.scale, self.zero_point,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        offsets = torch.cat([-zero * step, torch.ones_like(step)], 1)
        out.mul_(step).addmm_(offsets, self.constants)
        return out.view(*x.shape[:-1], -1)
