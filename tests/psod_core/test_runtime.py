import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from psod_core.encoder import SaliencyConfig, SaliencyEncoder
from psod_core.images import load_photo
from psod_core.precision import CPU, is_x86
from psod_core.runtime import Frozen
from psod_core.runtime.batching import Batching
from textsod import Pipeline

compiled = pytest.mark.skipif(not is_x86(), reason="graphs are compiled for x86")
SMALL = SaliencyConfig(size=56)


def features(coffee, precision="int8"):
    return Frozen(SaliencyEncoder, SMALL, precision, CPU)(load_photo(coffee).square(56))[1]


@compiled
def test_a_graph_is_kept_and_a_damaged_one_is_made_again(coffee, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TEXTSOD_CACHE", str(tmp_path))
    first = features(coffee)
    assert torch.cosine_similarity(first, features(coffee, "fp32"), -1).min() > 0.99
    assert torch.equal(features(coffee), first)
    assert capsys.readouterr().err.count("compiling") == 1
    (file,) = tmp_path.glob("graphs/*[!k]")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 64
    file.unlink()
    file.write_bytes(content)
    assert torch.equal(features(coffee), first)
    assert "compiling" in capsys.readouterr().err


@compiled
def test_with_nowhere_to_keep_a_graph_torch_runs_instead(coffee, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEXTSOD_CACHE", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="running in torch"):
        assert torch.equal(features(coffee), features(coffee, "fp32"))


def test_calls_that_wait_go_as_one_batch_and_each_gets_its_own():
    sizes = []

    def double(numbers):
        while not sizes and len(numbers) + batching._waiting.qsize() < 5:
            time.sleep(0.01)
        sizes.append(len(numbers))
        return (2 * numbers,)

    batching = Batching(double)
    answers = ThreadPoolExecutor(5).map(batching, torch.arange(5).split(1))
    assert [answer.tolist() for (answer,) in answers] == [[0], [2], [4], [6], [8]]
    assert len(sizes) <= 2


def test_a_result_can_be_sent_to_another_process(coffee_scene):
    result = coffee_scene.segment("cup")
    assert np.array_equal(pickle.loads(pickle.dumps(result)).cutout(), result.cutout())


def test_threads_that_share_a_pipeline_get_their_own_results(coffee, chelsea):
    pipeline = Pipeline.from_pretrained(device="cpu")  # The fixture would remember its features.
    asks = [(coffee, "cup"), (chelsea, "tabby kitten"), (coffee, "teaspoon"), (chelsea, None)] * 2
    together = list(ThreadPoolExecutor(8).map(lambda ask: pipeline.segment(*ask).mask, asks))
    alone = [pipeline.segment(*ask).mask for ask in asks[:4]]
    for mask, expected in zip(together, alone * 2, strict=True):
        assert np.array_equal(mask, expected)


def test_using_the_library_changes_no_global_setting(pipeline, examples):
    pipeline.warm_up()
    script = f"""
import torch
from PIL import Image, ImageFile
def settings():
    return [
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(),
        torch.get_float32_matmul_precision(), torch.get_rng_state().tolist(),
        torch.is_autocast_enabled("cpu"), Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES,
        "HEIF" in Image.OPEN,
    ]
before = settings()
import textsod
textsod.segment({str(examples / "coffee.jpg")!r}, "espresso cup").cutout()
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
