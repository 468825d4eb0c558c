import subprocess
import sys

import pytest
import torch
from transformers import Dinov2Model

from psod_core.encoder import SaliencyConfig, SaliencyEncoder, standardise
from psod_core.errors import CheckpointError, DownloadError
from psod_core.hub import Pretrained
from psod_core.images import load_photo


@torch.no_grad()
def test_dinov2_matches_the_reference_implementation(coffee):
    config = SaliencyConfig()
    pixels = load_photo(coffee).square(config.size)
    reference = Dinov2Model.from_pretrained(config.source.repo, revision=config.source.revision)
    expected = reference(standardise(pixels, config.mean, config.std)).last_hidden_state[:, 1:]
    layers, output = SaliencyEncoder(config)(pixels)
    assert layers.shape == (1, 576, 4 * 384)
    torch.testing.assert_close(output, expected, atol=2e-3, rtol=0)


def test_weights_of_another_architecture_are_refused():
    with pytest.raises(CheckpointError, match="don't fit"):
        SaliencyEncoder(SaliencyConfig(timm_model="vit_base_patch14_dinov2"))


def test_a_damaged_download_is_named(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"half a file")
    with pytest.raises(DownloadError, match=r"model\.safetensors is damaged"):
        SaliencyEncoder(SaliencyConfig(Pretrained(str(tmp_path))))


def test_psod_core_never_imports_textsod():
    script = "import sys, psod_core.encoder; sys.exit('textsod' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0
