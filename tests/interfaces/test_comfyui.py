import json

import numpy as np
import pytest
import torch

from textsod.plugins import comfyui


@pytest.fixture(autouse=True)
def loaded(monkeypatch, pipeline):
    monkeypatch.setattr(comfyui, "shared", lambda _: pipeline)


def run(name, *pictures, **inputs):
    """As ComfyUI calls a node: by its declared inputs, in inference mode."""
    kind = comfyui.NODE_CLASS_MAPPINGS[name]
    declared = {**kind.INPUT_TYPES()["required"], **kind.INPUT_TYPES()["optional"]}
    defaults = {key: spec[1]["default"] for key, spec in declared.items() if key != "image"}
    with torch.inference_mode():
        image = torch.tensor(np.stack(pictures)) / 255
        outputs = getattr(kind(), kind.FUNCTION)(image=image, **defaults | inputs)
    return dict(zip(kind.RETURN_NAMES, outputs, strict=True))


def test_a_batch_gives_masks_cutouts_and_scores(coffee, chelsea, coffee_scene):
    out = run("TextsodSegment", coffee, chelsea.resize(coffee.size), text="cup")
    assert (out["mask"].shape, out["cutout"].shape) == ((2, 400, 600), (2, 400, 600, 4))
    assert out["mask"].dtype == out["cutout"].dtype == torch.float32
    expected = coffee_scene.segment("cup")
    assert np.array_equal(out["mask"][0], expected.mask)
    assert np.allclose(255 * out["cutout"][0].numpy(), expected.cutout())
    assert not out["mask"][1].any() and not out["cutout"][1].any()
    assert out["score"][0] == expected.score > out["score"][1]
    assert [row["found"] for row in json.loads(out["json"])] == [True, False]


def test_a_candidate_can_be_chosen(two_cups):
    both, one = (run("TextsodSegment", two_cups, text="cup", candidate=n)["mask"] for n in (0, 1))
    cups = [sorted(mask[0, 140, [290, 910]].tolist()) for mask in (both, one)]
    assert cups == [[1, 1], [0, 1]]


def test_what_a_batch_has_in_common(chelsea):
    out = run("TextsodCommon", chelsea, np.fliplr(chelsea))
    assert (out["mask"].mean((1, 2)) > 0.5).all()
