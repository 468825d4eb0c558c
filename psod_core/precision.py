"""The number format that the frozen encoders run in, and the device that everything runs on."""

import os
from typing import Literal, get_args

import torch

from psod_core.errors import InputError

Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
CPU = torch.device("cpu")
# oneDNN's names for the instruction sets that come before VNNI, and before bf16.
BEFORE_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
BEFORE_BF16 = (*BEFORE_VNNI, "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI")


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
    compiled = device.type == "cpu" and is_x86()
    if precision == "int8" and not compiled:
        raise InputError("int8 needs an x86 CPU with AVX2: use precision 'auto'")
    if precision != "auto":
        return precision
    if compiled:  # Without VNNI, int8 weights are multiplied as floats: slower, and less exact.
        return "bf16" if has_bf16() else "int8" if has_vnni() else "fp16"
    return "fp16" if device.type == "cuda" else "fp32"


def is_x86() -> bool:
    """Whether the CPU is one that graphs are compiled for."""
    return bool(torch.cpu.get_capabilities().get("avx2"))


def has_bf16() -> bool:
    """Whether the CPU multiplies bf16 itself."""
    return _has(("avx512_bf16", "amx_bf16"), BEFORE_BF16)


def has_vnni() -> bool:
    """Whether the CPU sums products of bytes itself."""
    return _has(("avx512_vnni", "avx_vnni"), BEFORE_VNNI)


def _has(abilities: tuple[str, ...], older: tuple[str, ...]) -> bool:
    """Any of these, unless oneDNN is told to act as one of the `older` CPUs."""
    capped = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in older
    return any(map(torch.cpu.get_capabilities().get, abilities)) and not capped


def arithmetic(precision: Precision, device: torch.device) -> torch.dtype:
    """The format of torch's own products. On a CPU, fp16 is only how compiled weights are kept."""
    if precision == "fp16" and device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if precision == "bf16" else torch.float32


def reduced(precision: Precision, device: torch.device) -> torch.autocast:
    """Within this, products are in the format that `arithmetic` gives."""
    dtype = arithmetic(precision, device)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
