"""The number format that the frozen encoders run in. Trained heads always run in fp32."""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import nn

from psod_core.bf16 import PackedLinear, has_bf16
from psod_core.errors import InputError
from psod_core.int8 import Int8Linear, has_vnni

Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
CPU = torch.device("cpu")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device that was named, or else CUDA if there is one, or else the CPU."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {str(device)!r} isn't available here: try 'cpu'") from error


def choose_precision(precision: Precision, device: torch.device) -> Precision:
    """Check a precision, and turn "auto" into the one that the hardware has instructions for."""
    if precision not in get_args(Precision):
        raise InputError(f"precision must be one of {', '.join(get_args(Precision))}")
    if precision == "int8" and not (
        device.type == "cpu" and torch.cpu.get_capabilities().get("avx2")
    ):
        raise InputError("int8 needs an x86 CPU with AVX2: use precision 'auto'")
    if precision != "auto":
        return precision
    if device.type != "cpu":
        return "fp16" if device.type == "cuda" else "fp32"
    if has_bf16():
        return "bf16"
    return "int8" if has_vnni() else "fp32"


def set_precision(vit: nn.Module, precision: Precision, device: torch.device) -> None:
    """Move a timm ViT to `device`, and convert each block's attention and MLP, in place.

    The residual stream and its norms stay in fp32. They cost little, and rounding there adds up
    from block to block.
    """
    for block in vit.to(device).get_submodule("blocks").children():
        attention = block.get_submodule("attn")
        for branch in (attention, block.get_submodule("mlp")):
            if precision == "int8":
                replace_linears(branch, Int8Linear)
            elif precision == "bf16" and device.type == "cpu" and has_bf16():
                replace_linears(branch, PackedLinear)
                # Here torch's fused kernel takes twice as long as the plain matrix products.
                vars(attention)["fused_attn"] = False
            elif dtype := DTYPES.get(precision):
                branch.to(dtype)
                branch.register_forward_pre_hook(lambda _, args, to=dtype: args[0].to(to))


def replace_linears(module: nn.Module, by: Callable[[nn.Linear], nn.Module]) -> None:
    """Convert every linear layer within `module`, in place."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, by(child))
        else:
            replace_linears(child, by)
