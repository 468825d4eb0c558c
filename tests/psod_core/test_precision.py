import pytest
import torch

from psod_core.errors import InputError
from psod_core.precision import CPU, arithmetic, choose_device, choose_precision


@pytest.mark.parametrize(
    ("device", "abilities", "expected"),
    [
        ("cpu", ["avx2", "avx512_vnni", "avx512_bf16"], "bf16"),
        ("cpu", ["avx2", "avx512_vnni"], "int8"),
        ("cpu", ["avx2", "avx_vnni"], "int8"),
        ("cpu", ["avx2"], "fp16"),
        ("cpu", ["neon"], "fp32"),
        ("cuda", ["avx2"], "fp16"),
    ],
)
def test_precision_follows_the_hardware(monkeypatch, device, abilities, expected):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(abilities, True))
    assert choose_precision("auto", torch.device(device)) == expected


@pytest.mark.parametrize(
    ("cap", "expected"), [("avx2", "fp16"), ("AVX2_VNNI", "int8"), ("AVX512_CORE_BF16", "bf16")]
)
def test_precision_follows_a_cap_on_the_instructions(monkeypatch, cap, expected):
    abilities = dict.fromkeys(["avx2", "avx512_vnni", "avx512_bf16"], True)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", cap)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: abilities)
    assert choose_precision("auto", CPU) == expected


def test_only_a_gpu_computes_in_fp16():
    assert arithmetic("fp16", torch.device("cuda")) == torch.float16
    assert arithmetic("fp16", CPU) == torch.float32


def test_unknown_choices_are_input_errors():
    with pytest.raises(InputError, match="one of"):
        choose_precision("int4", torch.device("cpu"))
    with pytest.raises(InputError, match="isn't available"):
        choose_device("cuda:99")
