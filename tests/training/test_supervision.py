import json
from pathlib import Path

import numpy as np
import pytest
import torch

from textsod.commands import main
from textsod.config import Calibration
from textsod.datasets import Sample, read_dataset
from textsod.training.recipe import Wording
from textsod.training.text.examples import Lexicon, make_examples
from textsod.training.text.validation import Validation
from textsod.training.text.vocabulary import build_vocabulary


@pytest.fixture
def vocabulary(tmp_path):
    """From a four-word WordNet."""
    synsets = {
        "animal": "01 animal 0 000 | a living thing",
        "dog": "03 dog 0 pooch 0 hound 0 001 @ 00000000 n 0000 | a pet that barks; woof",
        "beagle": "01 beagle 0 001 @ 00000001 n 0000 | a small hound",
        "cat": "01 cat 0 001 @ 00000000 n 0000 | a pet that purrs",
    }
    data = (f"{n:08} 05 n {line}\n" for n, line in enumerate(synsets.values()))
    (tmp_path / "data.noun").write_text("".join(data))
    index = (f"{word} n 1 0 1 0 {n:08}\n" for n, word in enumerate(synsets))
    (tmp_path / "index.noun").write_text("".join(index))
    (tmp_path / "held.csv").write_text("dog,pooch\ncat,cat\n")
    wording = Wording(tmp_path, kinds={"animal": ["animal.1"]}, held_out=tmp_path / "held.csv")
    return build_vocabulary(["dog", "cat", "n02088364"], wording)


def test_held_out_phrases_are_never_trained_on(vocabulary):
    assert vocabulary["dog"].phrases == ("dog", "hound", "pet that barks")
    assert vocabulary["cat"].phrases[0] == "cat"
    assert vocabulary["n02088364"].phrases[0] == "beagle"


def test_a_dog_is_an_animal_is_no_cat_and_may_be_a_beagle(vocabulary):
    phrases = {p: torch.randn(4) for concept in vocabulary.values() for p in concept.phrases}
    sample = Sample(Path("a.jpg"), {"dog": None})
    (example,) = make_examples([sample], {sample: None}, Lexicon(vocabulary, phrases))
    names = np.array(list(vocabulary))
    assert names[example.covers[0].numpy()].tolist() == ["animal", "dog"]
    assert names[example.absent.numpy()].tolist() == ["cat"]


def test_calibration_recovers_true_odds_and_keeps_to_the_error_rate():
    torch.manual_seed(0)
    # For unit normals about 3 and 1, the log odds of the first are 2x - 4.
    results = Validation({}, {"names": torch.randn(9000) + 3, "absent": torch.randn(3000) + 1})
    calibration = results.calibrate(Calibration(), absent_found=0.02, look_alike_found=0.2)
    assert (calibration.scale, calibration.shift) == pytest.approx((2, -4), rel=0.08)
    assert results.figures(calibration)["absent found"] == pytest.approx(0.02, abs=0.002)


def test_a_handful_of_photos_does_not_recalibrate():
    results = Validation({}, {"names": torch.ones(3), "absent": -torch.ones(90)})
    assert results.calibrate(Calibration(2, 1, 0.7), 0.02, 0.2) == Calibration(2, 1, 0.7)


def test_yolo_boxes_and_polygons_become_masks(coco):
    folder, classes = coco.parent, coco.rename(coco.with_name("classes.json"))
    (folder / "labels").mkdir()
    (folder / "labels/coffee.txt").write_text("0 .485 .4 .4 .72\n\n2 0 0 .1 0 .1 .1 0 .1\n")
    assert main(["from-yolo", str(folder), "--classes", str(classes)]) == 0
    assert len(json.loads(coco.read_text())["annotations"]) == 2
    (sample,) = read_dataset(coco)
    cup = sample.regions["cup"]()
    assert cup[140, 290] and not cup[22, 175]  # A corner of the box.
    assert np.count_nonzero(sample.regions["zebra"]()) == 60 * 40
