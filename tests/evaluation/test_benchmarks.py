import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import textsod
from textsod.commands import main
from textsod.evaluation.group_prompts import group_prompts


@pytest.fixture(autouse=True)
def loaded(pipeline, monkeypatch, tmp_path):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def guesses(shapes, tmp_path):
    """Another method's predictions: the true masks, shifted, at twice the size."""
    folder = shutil.copytree(shapes / "GroundTruth", tmp_path / "theirs")
    for number, path in enumerate(sorted(folder.rglob("*.png"))):
        Image.fromarray(np.roll(Image.open(path), 3 * number, 1)).resize((320, 256)).save(path)
    return folder


def report(*arguments):
    shutil.rmtree("report", ignore_errors=True)
    assert main(["eval", *map(str, arguments)]) == 0
    (file,) = Path("report").glob("*/report.json")
    return json.loads(file.read_text())


@pytest.mark.parametrize(
    ("photos", "masks", "root"),
    [
        ("CoCA/image", "CoCA/binary", "CoCA"),
        ("CoCA/img", "CoCA/GT", "CoCA"),
        ("CoCA/images", "CoCA/groundtruth", "CoCA"),
        ("all/images/CoCA", "all/gts/CoCA", "all"),
        ("all/images/CoCA", "all/gts/CoCA", "all/images/CoCA"),
    ],
)
def test_every_layout_gives_the_same_figures(
    shapes, guesses, tmp_path, photos, masks, root, capsys
):
    plain = report("cosod", shapes, "--predictions", guesses)
    shutil.copytree(shapes / "Image", photos)
    shutil.copytree(shapes / "GroundTruth", masks)
    for stray in (
        f"{photos}/teaser.jpg",
        f"{masks}/red_disc/red0.jpg",
        f"{photos}/red_disc/._a.jpg",
    ):
        Image.new("RGB", (8, 8)).save(stray)
    (tmp_path / masks / "red_disc/Thumbs.db").write_bytes(b"")
    found = report("cosod", root, "--predictions", guesses)
    assert found["measured"] == plain["measured"]
    assert 0.7 < found["measured"][0]["figures"]["S"] < 0.95
    assert {"method": "CONDA, group only", "figures": {"S": 0.763}} in found["published"]
    assert "CONDA, group only (published)" in capsys.readouterr().out


def test_a_missing_file_is_named_or_counted(shapes, guesses, tmp_path, capsys):
    data = shutil.copytree(shapes, tmp_path / "data")
    for gone in (guesses / "red_disc/red1.png", data / "GroundTruth/red_disc/red2.png"):
        gone.unlink()
        assert main(["eval", "cosod", str(data), "--predictions", str(guesses)]) == 2
        assert str(gone) in capsys.readouterr().err
    options = ["cosod", data, "--predictions", guesses, "--skip-missing"]
    (by_photo,), (by_group,) = (
        report(*options, "--over", o)["measured"] for o in ("photos", "groups")
    )
    assert (by_photo["photos"], by_photo["left_out"]) == (4, 2)
    assert "2 left out" in capsys.readouterr().out
    blue, red = (group["figures"]["S"] for group in by_photo["groups"].values())
    assert by_photo["figures"]["S"] == pytest.approx((3 * blue + red) / 4)
    assert by_group["figures"]["S"] == pytest.approx((blue + red) / 2)


def test_a_run_reports_both_rows_and_resumes(shapes, tmp_path, capsys, monkeypatch, pipeline):
    data = shutil.copytree(shapes, tmp_path / "data")
    for folder in ("Image", "GroundTruth"):
        (data / folder / "blue square").rename(data / folder / "=blue square")
    rows = report("cosod", data)["measured"]
    assert [row["method"] for row in rows] == ["textsod, name given", "textsod, group only"]
    assert rows[1]["figures"]["S"] > 0.9
    assert "red_disc: red disc\n" in capsys.readouterr().out
    out = tmp_path / "report/data"
    assert all(
        Image.open(out / n).getbbox() for n in ("curves.png", "worst-textsod-group-only.png")
    )
    saved = Image.open(out / "predictions/group-only/red_disc/red0.png")
    assert (saved.mode, saved.size) == ("L", (160, 128))
    with (out / "report.csv").open(encoding="utf-8-sig") as file:
        assert {row["group"] for row in csv.DictReader(file)} == {"", "'=blue square", "red_disc"}

    encode, seen = pipeline.encode, []
    monkeypatch.setattr(pipeline, "encode", lambda path: seen.append(path.stem) or encode(path))
    (tmp_path / "prompts.csv").write_text("group,prompt\nRed disc,giraffe\n")
    assert main(["eval", "cosod", str(data), "--prompts", "prompts.csv"]) == 0
    assert seen == ["red0", "red1", "red2"]
    assert not Image.open(out / "predictions/name-given/red_disc/red0.png").getbbox()


def test_a_flat_set_may_keep_its_masks_beside_its_photos(shapes, tmp_path):
    for folder in ("Image", "GroundTruth"):
        shutil.copytree(shapes / folder / "red_disc", tmp_path / "ECSSD", dirs_exist_ok=True)
    found = report("sod", "ECSSD")
    assert found["measured"][0]["photos"] == 3 and found["measured"][0]["figures"]["S"] > 0.9
    assert [row["figures"]["S"] for row in found["published"]] == [0.928, 0.949, 0.949]


def test_group_names_become_prompts():
    prompts = {
        "UAV": "drone",
        "chook": "chicken",
        "Yellow duck": "yellow duck",
        "alarm_clock": "alarm clock",
        "n01443537": "goldfish",
        "n02084071_dog": "dog",
    }
    assert group_prompts(prompts) == prompts
    with pytest.raises(textsod.InputError, match="--prompts"):
        group_prompts(["017"])


def test_the_other_evaluations_print_their_figures(shapes, coco, capsys):
    def figures(*arguments):
        assert main(["eval", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["figures"]

    assert figures("psod", shapes, "--plot", "curve.png")["Default"]["AR"] > 0.9
    pairs = figures("mqp", shapes)["shifted (left out)"]
    assert pairs["pairs"] == 18 and pairs["value"] > 0.7
    assert figures("mqp", shapes, "--choice")["MQP's choice"]["value"] > 0.9
    ablation = {name: row["value"] for name, row in figures("ablation", coco).items()}
    assert ablation["Whole model"] > 0.75 and len(set(ablation.values())) >= 5
