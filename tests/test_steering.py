"""Words, boxes and clicks that choose among masks, with the shipped weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import textsod
from psod_core.window import Window
from textsod import encoders
from textsod.config import SecondLook
from textsod.evaluation.metrics import iou
from textsod.qualifiers import Qualifier, qualifier
from textsod.steering import with_crops

LEFT, RIGHT, SPOON = (140, 290), (140, 910), (285, 360)  # (y, x)


@pytest.fixture(scope="module")
def cups(pipeline, two_cups):
    return pipeline.encode(two_cups)


def covered(answer, places=(LEFT, RIGHT)):
    return tuple(bool(answer.mask[at] > 0.5) for at in places)


def test_several_cups_come_together_and_singly(cups):
    result = cups.segment("cup")
    assert covered(result) == covered(result.candidates[0]) == (True, True)
    assert {(True, False), (False, True)} <= set(map(covered, result.candidates))
    assert all(0 < c.match < result.score and 0 < c.quality < 1 for c in result.candidates[1:])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("The cup on the left.", (True, False)),
        ("rightmost cup", (False, True)),
        ("cups on the right", (False, True)),
    ],
)
def test_a_side_chooses(cups, words, expected):
    result = cups.segment(words)
    assert covered(result) == expected and result.label == words


def test_the_only_one_is_not_found_on_the_other_side(pipeline, joined):
    scene = pipeline.encode(joined)
    assert scene.segment("the cup on the left").found
    assert not scene.segment("the cup on the right").found
    assert not scene.segment("the giraffe on the left").found


def test_size_and_colour_choose(pipeline, coffee):
    picture = coffee.resize((1, 1)).resize((1000, 400))
    picture.paste(coffee)
    small = np.asarray(coffee.resize((400, 266)))[..., ::-1]  # Red becomes blue.
    picture = np.array(picture)
    picture[70:336, 600:] = small
    scene, places = pipeline.encode(picture), (LEFT, (163, 793))
    assert covered(scene.segment("the biggest cup"), places) == (True, False)
    assert covered(scene.segment("the smallest cup"), places) == (False, True)
    assert covered(scene.segment("blue cup"), places) == (False, True)
    assert covered(scene.segment("cup in red"), places) == (True, False)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("dog at the far left of the photo", {"thing": "dog", "rule": "left"}),
        ("dogs on the right", {"thing": "dogs", "rule": "right", "plural": True}),
        ("player in the middle", {"thing": "player", "rule": "middle"}),
        ("player in a red shirt", {"thing": "player", "colour": "red", "dress": True}),
        ("man wearing a hat", {"thing": "man", "dress": True}),
        ("the small dog", {"thing": "dog", "rule": "smallest"}),
        ("a small dog", None),
        ("top hat", None),
        ("black and white cat", None),
        ("left", None),
    ],
)
def test_qualifiers(label, expected):
    words = qualifier(label, {"dog", "top hat"})
    assert words == (expected and Qualifier(phrase=label.removeprefix("the "), **expected))


def test_exclude_cuts_out_what_it_names(cups, coffee_scene):
    assert covered(cups.segment("cup", exclude="cup on the left")) == (False, True)
    assert not coffee_scene.segment("cup", exclude="cup").found
    plain, without = coffee_scene.segment(), coffee_scene.segment(exclude="spoon")
    assert plain.mask[SPOON] == 1 and without.mask[SPOON] == 0 and without.mask[LEFT] == 1
    absent = coffee_scene.segment("cup", exclude="giraffe", threshold=0)
    assert np.array_equal(absent.mask, coffee_scene.segment("cup").mask)


@pytest.mark.parametrize("text", ["cup", None])
def test_a_box_or_a_click_corrects_the_answer(cups, text):
    right = cups.segment("right cup").mask > 0.5
    boxed = cups.segment(text, box=(780, 10, 1040, 310))
    assert iou(boxed.mask > 0.5, right) > 0.6 and not boxed.mask[:, :770].any()
    clicked = cups.segment(text, points=[(290, 130, False)])
    assert covered(clicked) == (False, True)


def test_a_click_goes_to_the_label_that_is_there(coffee_scene):
    result = coffee_scene.segment("cup, spoon, giraffe", points=[(*SPOON[::-1], True)])
    assert [result.maps[label][SPOON] for label in result.maps] == [0, 1, 0]


@given(
    x=st.integers(0, 599),
    y=st.integers(0, 399),
    this=st.booleans(),
    text=st.sampled_from(["cup", None]),
)
def test_a_click_is_always_obeyed(coffee_scene, x, y, this, text):
    assert (coffee_scene.segment(text, points=[(x, y, this)]).mask[y, x] > 0.5) == this


def test_min_quality_can_leave_nothing(coffee_scene):
    for text in ("cup", None):
        result = coffee_scene.segment(text, min_quality=1)
        assert not result.found and not result.mask.any()


def test_steering_can_be_switched_off(coffee_scene):
    plain = coffee_scene.segment("cup", steer=False)
    assert len(plain.candidates) == 1
    assert 0.8 < iou(plain.mask > 0.5, coffee_scene.segment("cup").mask > 0.5) < 1


def test_no_text_loads_neither_half_of_the_aligned_pair(monkeypatch, coffee):
    monkeypatch.delattr(encoders.ImageEncoders, "aligned")
    monkeypatch.delattr(textsod.phrases.TextEncoder, "__call__")
    scene = textsod.Pipeline.from_pretrained(device="cpu").encode(coffee)
    result = scene.segment()
    assert result.score == result.candidates[0].quality
    assert scene.score_masks([result.mask])[0] == pytest.approx(result.score, abs=0.05)


def test_only_a_small_thing_gets_a_second_look(pipeline, coffee_scene, monkeypatch):
    large = coffee_scene.segment("cup").cutout(crop=True)
    cup = large.reduce(3)
    page, truth = Image.new("RGB", (1200, 900), "slategrey"), np.zeros((900, 1200), bool)
    page.paste(cup, (900, 200), cup)
    truth[200 : 200 + cup.height, 900 : 900 + cup.width] = np.asarray(cup)[..., 3] > 127
    seen, encode = [], pipeline._encode
    monkeypatch.setattr(pipeline, "_encode", lambda p, **k: seen.append(p.shape) or encode(p, **k))
    assert iou(pipeline.segment(page, "cup").mask > 0.5, truth) > 0.9
    assert len(seen) == 2 and seen[1][1] < 400
    assert pipeline.segment(large, "cup").found and len(seen) == 3


def test_a_crop_joins_the_first_look_and_changes_nothing_outside_itself():
    first = torch.tensor([9.0, -0.5, 9.0, -9.0]).repeat(8, 2)
    crop = torch.tensor([-1.0, 1.0, -9.0, 1.0]).repeat(8, 1).repeat_interleave(2, 1)
    both = with_crops(first, [(Window(0, 0, 0.5, 1), crop)], SecondLook())
    assert (both[0, :4] > 0).tolist() == [True, True, False, False]  # The surer one wins.
    torch.testing.assert_close(both[:, 4:], first[:, 4:])


def test_small_things_far_apart_each_get_a_second_look(pipeline, coffee):
    wide = Image.new("RGB", (1500, 1000), "tan")
    for corner in ((40, 40), (1190, 780)):
        wide.paste(coffee.resize((270, 180)), corner)
    scene = pipeline.encode(wide)
    mask = scene.segment("cup").mask > 0.5
    assert scene.looked_again("cup") and mask[103, 170] and mask[843, 1320] and mask.mean() < 0.05
