import re

import numpy as np
import pytest
from PIL import Image

from textsod.commands import main
from textsod.evaluation.metrics import iou


def test_the_graphs_give_the_pipeline_s_masks(examples, pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(examples)
    assert main(["export", "-o", "onnx"]) == 0

    text, names = (examples.parent / "docs/interfaces.md").read_text(encoding="utf-8"), {}
    exec(re.findall("```python\n(import json.*?)```", text, re.DOTALL)[0], names)
    expected = pipeline.segment(names["photo"], "cup")
    assert names["found"] and names["score"][0] == pytest.approx(expected.score, abs=0.03)
    assert iou(np.asarray(names["mask"]) > 0.5, expected.mask > 0.5) >= 0.97

    photo = Image.open(examples / "astronaut.jpg")  # It has the masks' own size.
    mask, _ = names["InferenceSession"]("onnx/salient.onnx").run(None, {"photo": np.asarray(photo)})
    assert iou(mask > 0.5, pipeline.segment(photo).mask > 0.5) >= 0.95
