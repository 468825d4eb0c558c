from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from textsod import InputError
from textsod.config import Calibration
from textsod.datasets import Sample
from textsod.training.recipe import Recipe, Source, Wording
from textsod.training.split import split_photos
from textsod.training.text.examples import Lexicon, make_examples
from textsod.training.text.validation import Validation
from textsod.training.text.vocabulary import build_vocabulary

NAMES = dict.fromkeys(["dog", "cat", "n02088364"], "")


@pytest.fixture
def wording(tmp_path):
    """With a four-word WordNet."""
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
    return Wording(tmp_path, kinds={"animal": ["animal.1"]}, held_out=tmp_path / "held.csv")


@pytest.fixture
def vocabulary(wording):
    return build_vocabulary(NAMES, wording)


def taught(vocabulary, *samples):
    """For the first sample: what its first region is, what is absent, and what is unknown."""
    phrases = {p: torch.randn(4) for concept in vocabulary.values() for p in concept.phrases}
    example, *_ = make_examples(samples, dict.fromkeys(samples), Lexicon(vocabulary, phrases))
    rows = example.covers[:1].any(0), example.absent, example.unknown
    return [np.array(list(vocabulary))[row.numpy()].tolist() for row in rows]


def test_held_out_phrases_are_never_trained_on(vocabulary):
    assert vocabulary["dog"].phrases == ("dog", "hound", "pet that barks")
    assert vocabulary["cat"].phrases[0] == "cat"
    assert vocabulary["n02088364"].phrases[0] == "beagle"


def test_a_dog_is_an_animal_is_no_cat_and_may_be_a_beagle(vocabulary):
    assert taught(vocabulary, Sample(Path(), {"dog": None})) == [["animal", "dog"], ["cat"], []]


def test_a_name_without_a_complete_mask_leaves_its_kin_unknown(vocabulary):
    _, absent, unknown = taught(vocabulary, Sample(Path(), {"cat": None}, unsure=["dog"]))
    assert (absent, unknown) == ([], ["animal", "dog", "n02088364"])


def test_parts_and_things_are_never_absent_from_each_others_photos(wording):
    vocabulary = build_vocabulary(NAMES | {"hair": "", "hat": ""}, wording)
    thing = Sample(Path(), {"dog": None})
    part = Sample(Path(), {"hair": None}, searched={"hair": "", "hat": ""}, parts=True)
    hatted = replace(part, regions={"hat": None})
    assert taught(vocabulary, thing, part, hatted)[1] == ["cat"]
    assert taught(vocabulary, part, thing, hatted)[1] == ["hat"]


def test_a_data_sets_own_kinds_overrule_wordnets(wording):
    vocabulary = build_vocabulary({"dog": "toy", "zorb": "animal", "cat": ""}, wording)
    animals = [name for name, own in vocabulary.items() if own.is_a(vocabulary["animal"])]
    assert animals == ["animal", "cat", "zorb"]


def test_paraphrases_join_unless_they_are_held_out(wording, tmp_path):
    (file := tmp_path / "more.csv").write_text("Dog,Pooch, Hund ,\r\n\r\n", "utf-8-sig")
    phrases = build_vocabulary(NAMES, replace(wording, paraphrases=file))["dog"].phrases
    assert phrases == ("dog", "hound", "pet that barks", "hund")
    for content, cause in ((b"dog;hund", "commas"), ("dog,hund".encode("utf-16"), "UTF-8")):
        file.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            build_vocabulary(NAMES, replace(wording, paraphrases=file))


def test_a_class_that_is_left_out_takes_its_kin_and_its_words_along(wording, tmp_path):
    (file := tmp_path / "more.csv").write_text("cat,enemy of the dog,hound,moggy")
    vocabulary = build_vocabulary(NAMES, replace(wording, paraphrases=file, left_out=["dog"]))
    assert list(vocabulary) == ["animal", "cat"]
    assert vocabulary["cat"].phrases == ("cat", "pet that purrs", "moggy")
    both = Sample(Path(), {"cat": None, "dog": None}, searched={"cat": "", "dog": ""})
    assert taught(vocabulary, both)[2] == ["animal"]  # Or the dog would be taught as no animal.
    with pytest.raises(InputError, match="'dgo'"):
        build_vocabulary(NAMES, replace(wording, left_out=["dgo"]))


def test_a_recipe_merges_and_drops_names(shapes):
    def names(**settings):
        split = split_photos(Recipe([Source(shapes, **settings)]))
        return [name for sample in split.training + split.validation for name in sample.regions]

    assert names(merge={"shape": ["red disc", "blue square"]}) == ["shape"] * 6
    assert names(drop=["red disc"], photos=2) == ["blue square"] * 2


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
