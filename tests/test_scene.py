import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from textsod import InputError

WORDS = ["cup", "spoon", "saucer", "giraffe", "dining table", "dog", "a small red vessel"]


@given(
    labels=st.lists(st.sampled_from(WORDS), min_size=2, max_size=5, unique=True),
    threshold=st.sampled_from([None, 0]),
)
def test_other_labels_and_their_order_never_change_a_map(coffee_scene, labels, threshold):
    together, backwards, fewer = (
        coffee_scene.segment(text, threshold=threshold)
        for text in (labels, labels[::-1], labels[1:])
    )
    assert list(together.maps) == labels
    assert together.label == backwards.label
    for other in (backwards, fewer):
        for label in other.maps:
            assert np.array_equal(together.maps[label], other.maps[label])
            assert together.scores[label] == other.scores[label]


def test_mask_covers_every_label_found_or_the_winner_alone(coffee_scene):
    result = coffee_scene.segment("spoon, giraffe, cup")
    assert result.label == "cup"
    assert [candidate.label for candidate in result.candidates[:2]] == ["cup", "spoon"]
    assert result.score == result.candidates[0].match == result.scores["cup"]
    assert np.array_equal(result.mask, np.minimum(result.maps["cup"] + result.maps["spoon"], 1))
    assert [result.label_map[at] for at in ((285, 360), (140, 290), (340, 560))] == [0, 2, -1]
    winner = coffee_scene.segment(["spoon", "cup"], select="winner")
    assert np.array_equal(winner.mask, result.maps["cup"])


def test_threshold_decides_what_is_found(coffee_scene):
    guess = coffee_scene.segment("giraffe", threshold=0)
    assert guess.found and guess.mask.max() == 1
    score = coffee_scene.segment("spoon").score
    assert coffee_scene.segment("spoon", threshold=score).found
    assert not coffee_scene.segment("spoon", threshold=(1 + score) / 2).found


@pytest.mark.parametrize(
    "arguments",
    [
        {"text": 3},
        {"text": ["cup", None]},
        {"text": "cup " * 100},
        {"select": "best"},
        {"threshold": 50},
        {"threshold": float("nan")},
        {"threshold": "0.5"},
        {"min_quality": -1},
        {"exclude": 3},
        {"box": (10, 10, 5, 50)},
        {"box": (700, 0, 800, 50)},
        {"box": "1234"},
        {"points": (10, 10, True)},
        {"points": [(600, 10, True)]},
        {"points": [(10, 10, 7)]},
    ],
)
def test_bad_arguments_are_input_errors(coffee_scene, arguments):
    with pytest.raises(InputError):
        coffee_scene.segment(**arguments)


def test_cutout_keeps_the_pixels_within_and_none_outside(coffee_scene, coffee):
    result = coffee_scene.segment("cup")
    assert result.mask.dtype == np.float32
    assert np.mean((result.mask > 0) & (result.mask < 1)) < 0.03
    cutout = np.asarray(result.cutout())
    assert np.array_equal(cutout[result.mask == 1, :3], np.asarray(coffee)[result.mask == 1])
    assert (cutout[result.mask == 1, 3] == 255).all()
    assert not cutout[result.mask == 0].any()


def test_transparent_pixels_stay_transparent(pipeline, coffee):
    pixels = np.array(coffee.convert("RGBA"))
    pixels[130:136, 280:286, 3], pixels[140:146, 280:286, 3] = 0, 100
    alpha = np.asarray(pipeline.segment(pixels, "cup").cutout())[..., 3]
    assert [alpha[y, 282] for y in (132, 142, 160)] == [0, 100, 255]


def test_segment_many_is_lazy_and_takes_any_shape(pipeline):
    pairs = iter([(Image.new("RGB", size), "cup") for size in ((1, 1), (2000, 100))] + [(None, "")])
    results = pipeline.segment_many(pairs, threshold=0)
    assert [next(results).mask.shape for _ in range(2)] == [(1, 1), (100, 2000)]
    assert next(pairs) == (None, "")


def test_a_second_run_needs_no_network_training_code_or_text_encoder(pipeline, examples):
    pipeline.warm_up()
    script = f"""
import sys
attempts = []
sys.addaudithook(lambda event, _: attempts.append(event) if event in
                 ("socket.connect", "socket.getaddrinfo") else None)
import textsod
assert "torch" not in sys.modules
scene = textsod.Pipeline.from_pretrained().encode({str(examples / "coffee.jpg")!r})
assert scene.segment("cup").found
heavy = {{"open_clip", "transformers", "textsod.training", "textsod.evaluation"}}
if scene.reading._encoders.precision != "fp32":
    heavy |= {{"timm", "openvino_telemetry"}}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
assert scene.segment("red espresso cup").found
assert not attempts, attempts
"""
    subprocess.run([sys.executable, "-c", script], check=True)
