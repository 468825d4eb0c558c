import pytest
import torch

from psod_core.errors import InputError
from psod_core.int8 import Int8Linear
from psod_core.precision import choose_device, choose_precision


@pytest.mark.parametrize(
    ("device", "abilities", "expected"),
    [
        ("cpu", ["avx2", "avx512_vnni", "avx512_bf16"], "bf16"),
        ("cpu", ["avx2", "avx512_vnni"], "int8"),
        ("cpu", ["avx2", "avx_vnni"], "int8"),
        ("cpu", ["avx2"], "fp32"),
        ("cpu", ["neon"], "fp32"),
        ("cuda", ["avx2"], "fp16"),
    ],
)
def test_precision_follows_the_hardware(monkeypatch, device, abilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(abilities, True))
    assert choose_precision("auto", torch.device(device)) == expected


def test_unknown_choices_are_input_errors():
    with pytest.raises(InputError, match="one of"):
        choose_precision("int4", torch.device("cpu"))
    with pytest.raises(InputError, match="isn't available"):
        choose_device("cuda:99")


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs x86")
@torch.no_grad()
def test_int8_is_accurate_for_each_token_beside_a_huge_one():
    torch.manual_seed(0)
    linear = torch.nn.Linear(512, 64)
    tokens = torch.nn.functional.gelu(3 * torch.randn(1, 20, 512) - 4)
    tokens[0, 0] *= 1e4
    tokens[0, 1] = 0
    error = (Int8Linear(linear)(tokens) - linear(tokens)).norm(dim=-1) / linear(tokens).norm(dim=-1)
    assert error.max() < 0.03
