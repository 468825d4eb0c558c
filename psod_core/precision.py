"""The number format that the frozen encoders run in, and the device that everything runs on."""

import os
from typing import Literal, get_args

import torch

from psod_core.errors import InputError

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
    compiled = device.type == "cpu" and is_x86()
    if precision == "int8" and not compiled:
        raise InputError("int8 needs an x86 CPU with AVX2: use precision 'auto'")
    if precision != "auto":
        return precision
    if compiled:
        return "bf16" if has_bf16() else "int8"
    return "fp16" if device.type == "cuda" else "fp32"


def is_x86() -> bool:
    """Whether the CPU is one that graphs are compiled for."""
    return bool(torch.cpu.get_capabilities().get("avx2"))


def has_bf16() -> bool:
    """Whether the CPU multiplies bf16 itself, and oneDNN isn't told to act as an older one."""
    abilities, cap = torch.cpu.get_capabilities(), os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    older = cap.startswith(("SSE", "AVX2")) or cap in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI")
    return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16")) and not older


def reduced(precision: Precision, device: torch.device) -> torch.autocast:
    """Within this, products are in the 16-bit format that `precision` names, if it names one."""
    return torch.autocast(device.type, DTYPES.get(precision), enabled=precision in DTYPES)
