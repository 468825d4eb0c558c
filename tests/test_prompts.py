import pytest
import torch

from textsod import InputError, phrases
from textsod.config import AlignedConfig
from textsod.prompts import parse_labels, tidy


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("cup, spoon", ["cup", "spoon"]),
        (" cup ,, cup,", ["cup"]),
        ("杯子\uff0c勺子", ["杯子", "勺子"]),
        (["big, red cup", "spoon"], ["big, red cup", "spoon"]),
        ("  ", []),
        (None, []),
    ],
)
def test_strings_split_at_commas_and_list_items_never_do(text, labels):
    assert parse_labels(text) == labels


@pytest.mark.parametrize(
    "typed", ["teddy bear", " A  Teddy\tBear. ", "the teddy_bear", '"TEDDY BEAR"']
)
def test_a_label_means_the_same_however_it_is_typed(typed):
    assert tidy(typed) == "teddy bear"


def test_bytes_are_not_text():
    with pytest.raises(InputError):
        parse_labels(b"cup")


def test_each_phrase_is_encoded_once_and_shipped_nouns_never(monkeypatch):
    calls = []

    def encode(batch):
        calls.append(batch)
        return torch.ones(1, 2)

    monkeypatch.setattr(phrases, "TextEncoder", lambda _: encode)
    cache = phrases.Phrases(AlignedConfig(), ["cup"], torch.tensor([[3.0, 4.0]]))
    embeddings = [cache.embed(label).tolist() for label in ("A cup", "red cup", "Red cup.")]
    assert embeddings == [[3, 4], [1, 1], [1, 1]]
    assert calls == [["red cup"]]
