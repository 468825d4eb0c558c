"""The shipped weights, on real photos."""

import io
import re
import shutil

import numpy as np
import pytest

import textsod
from textsod.evaluation.metrics import iou

# (y, x) in coffee.jpg
IN_CUP, CUP_WALL, IN_SPOON, ON_TABLE = (140, 290), (230, 290), (285, 360), (340, 560)


def test_cup_and_spoon_are_different_right_regions(coffee_scene):
    cup, spoon = (coffee_scene.segment(name).mask > 0.5 for name in ("cup", "spoon"))
    assert cup[IN_CUP] and cup[CUP_WALL] and not cup[IN_SPOON] and not cup[ON_TABLE]
    assert spoon[IN_SPOON] and not spoon[IN_CUP] and not spoon[CUP_WALL] and not spoon[ON_TABLE]
    assert 0.15 < cup.mean() < 0.3
    assert 0.01 < spoon.mean() < 0.07
    assert iou(cup, spoon) < 0.05


def test_the_cup_is_the_same_after_heavy_compression(pipeline, coffee, coffee_scene):
    coffee.save(file := io.BytesIO(), "JPEG", quality=75)
    again = pipeline.segment(file.getvalue(), "cup")
    assert iou(again.mask > 0.5, coffee_scene.segment("cup").mask > 0.5) > 0.9


def test_a_word_beats_a_more_salient_thing(pipeline, examples):
    scene = pipeline.encode(examples / "astronaut.jpg")
    shuttle, flag = (scene.segment(name).mask for name in ("space shuttle", "flag"))
    assert (shuttle[180, 410], flag[200, 40]) == (1, 1)
    # Her face, then her suit. That "space shuttle" takes the suit is in the model card.
    assert shuttle[120, 225] == flag[120, 225] == flag[350, 150] == 0


def test_cat_and_animal_agree(pipeline, chelsea):
    scene = pipeline.encode(chelsea)
    cat, animal = (scene.segment(name).mask > 0.5 for name in ("cat", "animal"))
    assert cat.mean() > 0.6
    assert iou(cat, animal) > 0.9
    assert not scene.segment("giraffe").found
    assert not scene.segment("dog").found


def test_each_word_takes_its_own_half_of_a_joined_picture(pipeline, joined):
    scene = pipeline.encode(joined)
    animal, cup = (scene.segment(name).mask > 0.5 for name in ("animal", "cup"))
    assert animal[:, 600:].mean() > 0.6
    assert animal[:, :600].mean() < 0.02
    assert cup[IN_CUP] and cup[CUP_WALL]
    assert cup[:, 600:].mean() < 0.005
    assert not scene.segment("giraffe").found


def test_every_suggestion_is_found(coffee_scene):
    nouns = coffee_scene.suggest()
    assert nouns and all(coffee_scene.segment([noun]).found for noun in nouns)


def test_not_found_is_a_result(coffee_scene, pipeline):
    result = coffee_scene.segment("giraffe")
    assert (result.found, result.label, result.candidates) == (False, None, ())
    assert result.score < pipeline.config.calibration.threshold
    assert result.mask.shape == (400, 600)
    assert not result.mask.any() and not result.maps["giraffe"].any()
    assert (result.label_map == -1).all()
    assert not np.asarray(result.cutout()).any()


@pytest.mark.parametrize("words", ["coffee cup", "espresso mug", "tasse", "杯子"])
def test_other_words_find_the_cup(coffee_scene, words):
    mask = coffee_scene.segment(words).mask  # It may take in the saucer.
    assert (mask[IN_CUP], mask[CUP_WALL], mask[ON_TABLE]) == (1, 1, 0)


def test_no_text_gives_the_salient_thing(examples):
    result = textsod.segment(examples / "astronaut.jpg")
    assert result.found and result.label is None and not result.maps
    assert result.mask[120, 225] == 1  # Her face.
    assert result.mask[20, 20] == 0


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_fast_paths_agree_with_fp32(precision, joined):
    try:
        fast = textsod.Pipeline.from_pretrained(device="cpu", precision=precision)
    except textsod.InputError as error:
        pytest.skip(str(error))
    exact = textsod.Pipeline.from_pretrained(device="cpu", precision="fp32")
    masks = [model.segment(joined, "cup, cat").mask > 0.5 for model in (fast, exact)]
    assert masks[0].any()
    assert iou(*masks) >= 0.98


def test_the_python_in_the_docs_runs(examples, pipeline, monkeypatch, tmp_path):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_: pipeline)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(examples, "examples")
    names = {}
    for page in ("README.md", "docs/usage.md"):
        text = (examples.parent / page).read_text(encoding="utf-8")
        for block in re.findall("```python\n(.*?)```", text, re.DOTALL):
            exec(block, names)
    assert (tmp_path / "cup.png").exists()
    assert names["results"][0].label == "cat" and names["best"].quality > 0.5
