"""The shipped PSOD-MQP, with no text."""

import io
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image

from psod_core import PSOD, InputError
from textsod.evaluation.metrics import iou
from textsod.training.stand_ins.damage import LEFT_OUT, TRAINED, damage


@pytest.fixture(scope="module")
def psod():
    return PSOD.from_pretrained(device="cpu")


@pytest.fixture(scope="module")
def astronaut(psod, examples):
    return psod.encode(examples / "astronaut.jpg")


def test_two_objects_give_distinct_alternatives_best_first(psod, two_cups):
    scene = psod.encode(two_cups)
    candidates = scene.candidates(min_quality=0)
    qualities = [candidate.quality for candidate in candidates]
    assert qualities == sorted(qualities, reverse=True)
    assert all(iou(a.mask > 0.5, b.mask > 0.5) < 0.87 for a, b in combinations(candidates, 2))
    covers = {(c.mask[140, 290] > 0.5, c.mask[140, 910] > 0.5) for c in candidates}
    assert covers >= {(True, True), (True, False), (False, True)}
    assert [c.quality for c in scene.candidates(min_quality=qualities[1])] == qualities[:2]
    assert scene.candidates(min_quality=1) == []


@pytest.mark.parametrize("kind", [*TRAINED, *LEFT_OUT])
def test_damage_lowers_a_masks_quality(astronaut, kind):
    mask = astronaut.candidates()[0].mask
    spoilt = damage(mask, kind, 0.6, np.random.default_rng(0)).clip(0, 1)
    good, bad = astronaut.score_masks([mask, spoilt])
    assert good > bad + 0.1


def test_a_mask_scores_the_same_in_any_form(astronaut):
    best = astronaut.candidates()[0]
    mask = best.mask > 0.5
    Image.fromarray(mask).save(file := io.BytesIO(), "PNG")
    forms = [mask, mask * 1, mask * 255, mask * 1.0, torch.tensor(mask)[None], file.getvalue()]
    assert len(set(astronaut.score_masks(forms))) == 1
    half = Image.fromarray(mask).convert("L").reduce(2)
    for quality in astronaut.score_masks([mask, half, best.cutout()]):
        assert quality == pytest.approx(best.quality, abs=0.1)
    assert astronaut.score_masks([0 * mask]) == [0]
    assert astronaut.score_masks([]) == []


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        (np.ones((512, 512)), "in brackets"),
        ([np.ones((100, 512))], "512×100"),
        ([np.full((512, 512), -3.0)], r"\[0, 1\]"),
        ([None], "NoneType"),
    ],
)
def test_a_bad_mask_is_named(astronaut, masks, cause):
    with pytest.raises(InputError, match=cause):
        astronaut.score_masks(masks)


def test_psod_core_stands_alone(examples):
    script = f"""
import sys, psod_core
scene = psod_core.PSOD.from_pretrained().encode({str(examples / "astronaut.jpg")!r})
assert scene.candidates()[0].mask[120, 225] == 1
assert not {{"textsod", "open_clip", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
