import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import textsod
from psod_core import hub
from textsod.commands import main


@pytest.fixture
def photo(tmp_path, examples, pipeline, monkeypatch):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    monkeypatch.chdir(tmp_path)
    return shutil.copy(examples / "coffee.jpg", tmp_path / "coffee.jpg")


@pytest.mark.parametrize("name", ["out/cup.png", "cup.WEBP", "cup.tif"])
def test_cut_writes_what_the_api_returns(photo, coffee_scene, capsys, name):
    assert main(["cut", "coffee.jpg", "-t", "cup", "-t", "giraffe", "-o", name, "--json"]) == 0
    written, expected = (
        np.asarray(Image.open(name)),
        np.asarray(coffee_scene.segment("cup").cutout()),
    )
    assert np.array_equal(written[..., 3], expected[..., 3])
    assert np.array_equal(written[expected[..., 3] > 0], expected[expected[..., 3] > 0])
    summary = json.loads(capsys.readouterr().out)
    assert (summary["found"], summary["label"], summary["width"]) == (True, "cup", 600)
    assert list(summary["scores"]) == ["cup", "giraffe"]


def test_a_mask_goes_beside_the_photo_by_default(photo):
    assert main(["cut", "coffee.jpg", "-t", "cup", "--mask"]) == 0
    mask = Image.open("coffee.jpg.mask.png")
    assert (mask.mode, mask.getpixel((290, 140)), mask.getpixel((0, 0))) == ("L", 255, 0)


def test_all_writes_every_candidate_with_its_scores(photo, two_cups, pipeline):
    two_cups.save("two.png")
    assert main(["cut", "two.png", "-t", "cup", "--all", "--mask", "-o", "out/cup.png"]) == 0
    rows = json.loads((photo.parent / "out/cup.png.json").read_text())["candidates"]
    candidates = pipeline.segment(two_cups, "cup").candidates
    assert len(rows) >= 3
    for row, candidate in zip(rows, candidates, strict=True):
        assert (row["quality"], row["match"]) == (candidate.quality, candidate.match)
        assert np.abs(Image.open(row["output"]) - 255 * candidate.mask).max() < 0.501  # Rounded.


def test_boxes_points_and_exclusions_reach_the_model(photo, coffee_scene):
    options = ["--box", "150,0,450,330", "--point", "290,140", "--not-point", "170,300"]
    assert main(["cut", "coffee.jpg", "--mask", "-o", "m.png", "--exclude", "spoon", *options]) == 0
    points = [(290, 140, True), (170, 300, False)]
    expected = coffee_scene.segment(box=(150, 0, 450, 330), points=points, exclude="spoon")
    assert np.abs(Image.open("m.png") - 255 * expected.mask).max() < 0.501  # Rounded.


def test_not_found_is_status_1_and_writes_nothing(photo, capsys):
    assert main(["cut", "coffee.jpg", "-t", "giraffe"]) == 1
    assert list(photo.parent.iterdir()) == [photo]
    assert "not found" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg"),
        (["coffee.jpg", "-o", "cup.jpg"], "transparency"),
        (["coffee.jpg", "--mask", "-o", "./coffee.jpg"], "is an input"),
        (["coffee.jpg", "-o", "-", "--json"], "standard output"),
        (["coffee.jpg", "-o", "-", "--all"], "several files"),
        (["coffee.jpg", "--point", "1,2,3"], "X,Y"),
        (["coffee.jpg", "--common"], "a folder"),
        ([".", "--common", "--box", "0,0,9,9"], "doesn't take box"),
        (["coffee.jpg", "--threshold", "7"], "from 0 to 1"),
    ],
)
def test_an_error_is_status_2_and_one_line(photo, capsys, arguments, cause):
    before = photo.read_bytes()
    assert main(["cut", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list(photo.parent.iterdir()) == [photo] and photo.read_bytes() == before


def test_a_pipe_works_from_another_folder(examples, tmp_path):
    command = [sys.executable, "-m", "textsod", "cut", "-", "-t", "cat"]
    photo = (examples / "chelsea.jpg").read_bytes()
    done = subprocess.run(command, input=photo, capture_output=True, check=True, cwd=tmp_path)
    cutout = Image.open(io.BytesIO(done.stdout))
    assert (cutout.mode, cutout.size) == ("RGBA", (451, 300))


def test_download_fetches_every_file_that_a_run_reads(monkeypatch):
    asked, file = [], hub.Pretrained.file
    monkeypatch.setattr(hub.Pretrained, "file", lambda *call: asked.append(call) or file(*call))
    assert main(["download"]) == 0
    assert {(source.repo, name) for source, name in asked if source.revision} == {
        ("facebook/dinov2-small", "model.safetensors"),
        ("google/siglip2-base-patch16-224", "model.safetensors"),
        ("google/siglip2-base-patch16-224", "tokenizer.model"),
    }


def test_no_network_on_the_first_run_is_one_line(monkeypatch, capsys, examples):
    def offline(*_, **__):
        raise ConnectionError("unreachable")

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "get_hf_file_metadata", offline)
    assert main(["cut", str(examples / "coffee.jpg"), "-t", "cup"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "check the connection" in line and "textsod download" in line


def test_a_command_that_loaded_torch_s_compiler_ends_quietly():
    script = "import torch._dynamo; from textsod.commands import program; program()"
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert done.stdout.startswith(b"textsod") and done.stderr == b""
