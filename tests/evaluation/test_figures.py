import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from textsod.commands import main
from textsod.datasets import read_dataset
from textsod.evaluation import speed
from textsod.evaluation.edges import boundary_iou
from textsod.evaluation.text import Answer, summarise


def test_figures_follow_their_definitions():
    answers = [
        Answer("a", "names", "cup", True, 0.8),
        Answer("a", "names", "fork", False, 0.0),
        Answer("a", "rewording", "cup", True, 0.6),
        Answer("a", "look-alike", "bowl", True, 0),
        *[Answer("b", "look-alike", name, False, 0) for name in ("dog", "cow", "bear")],
    ]
    figures = {name: figure.value for name, figure in summarise(answers).items()}
    assert figures["Names"] == pytest.approx(0.4)
    assert figures["Present but not found"] == 0.5
    assert figures["Rewordings / names"] == pytest.approx(0.75)  # On the same pairs only.
    assert figures["Look-alike found"] == 0.5  # Each photo counts once.
    assert "Absent but found" not in figures


def test_eval_text_scores_a_coco_file(coco, capsys):
    sheet = coco.with_name("worst.png")
    assert main(["eval", "text", str(coco), "--json", "--sheet", str(sheet)]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert figures["Names"]["value"] > 0.75
    assert figures["Rewordings / names"]["value"] > 0.9
    assert figures["Absent but found"] == {"value": 0, "pairs": 3}
    assert Image.open(sheet).getbbox()


def test_bench_times_the_peer_and_us_on_each_photo(pipeline, examples):
    cases, sizes = speed.subjects(pipeline, examples, 2), []
    times = speed.warm_times(pipeline, {"Peer": lambda p: sizes.append(p.width * p.height)}, cases)
    assert cases[1].name in ("cat", "kitten") and sizes == pytest.approx([1e6] * 3, rel=0.01)
    assert {"Peer", "Warm call", "Warm call, new phrase", "Next prompt"} <= set(times)
    assert all(len(column) == 2 and min(column) > 0 for column in times.values())


def test_boundary_iou_looks_at_the_rim_alone():
    truth = np.zeros((600, 800), bool)  # Its band is 5 pixels.
    truth[100:500, 100:500] = True
    assert boundary_iou(truth, truth) == 1
    assert boundary_iou(ndimage.minimum_filter(truth, 11), truth) == 0
    assert boundary_iou(ndimage.minimum_filter(truth, 5), truth) == pytest.approx(3 / 7, abs=0.01)


def test_outside_coco_scores_only_the_names_that_coco_lacks(examples, coco, capsys):
    root, (sample,) = coco.with_name("joined"), read_dataset(coco)
    for name, photo in (("Teacup", "coffee.jpg"), ("Cat", "chelsea.jpg")):
        (folder := root / name / "fg1").mkdir(parents=True)
        for stem in "01":
            shutil.copy(examples / photo, folder / f"{stem}.jpg")
            Image.fromarray(sample.regions["cup"]()).save(folder / f"{stem}.png")
    assert main(["eval", "outside", str(root), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert list(figures) == ["Outside COCO", "teacup"] and figures["teacup"]["value"] > 0.5


def test_left_out_classes_are_a_ratio_of_two_checkpoints(coco, capsys):
    options = ["--without", "default", "--names", "cup, bus", "--json"]
    assert main(["eval", "left-out", str(coco), *options]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert figures["Left out / trained on"] == {"value": 1, "pairs": 1}
    assert figures["Left out, absent but found"] == {"value": 0, "pairs": 1}
