import pytest
import torch

from textsod import InputError
from textsod import phrases as module
from textsod.config import AlignedConfig
from textsod.prompts import parse_labels, tidy


@pytest.fixture
def phrases(coffee_scene):
    return coffee_scene.reading.phrases


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("cup, spoon", ["cup", "spoon"]),
        (" cup ,, cup,", ["cup"]),
        ("杯子\uff0c勺子", ["杯子", "勺子"]),
        (["big, red cup", "spoon"], ["big, red cup", "spoon"]),
        ("cat and dog", ["cat", "dog"]),
        ("A Cat AND a dog.", ["A Cat", "a dog."]),
        ("cups, forks, and spoons", ["cups", "forks", "spoons"]),
        ("apple & orange", ["apple", "orange"]),
        ("black cat and white dog", ["black cat", "white dog"]),
        ("woman in red and man in blue", ["woman in red", "man in blue"]),
        ("Katze und Hund", ["Katze", "Hund"]),
        ("猫和狗", ["猫", "狗"]),
        *[
            (one, [one])
            for one in (
                "black and white cat",
                "a small black and white cat",
                "the orange and white cat",
                "big and fluffy dog",
                "man in a shirt and tie",
                "chat noir et blanc",
            )
        ],
        (["cat and dog"], ["cat and dog"]),
        ("  ", []),
        (None, []),
    ],
)
def test_strings_split_at_commas_and_list_items_never_do(text, labels, phrases):
    assert parse_labels(text, phrases) == labels


@pytest.mark.parametrize(
    "typed", ["teddy bear", " A  Teddy\tBear. ", "the teddy_bear", '"TEDDY BEAR"']
)
def test_a_label_means_the_same_however_it_is_typed(typed):
    assert tidy(typed) == "teddy bear"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"cup", "not int"), ([f"cup {n}" for n in range(257)], "256 labels"), ("a" * 10**6, "1000")],
    ids=range(3),
)
def test_what_isn_t_text_or_is_too_much_is_refused(text, cause, phrases):
    with pytest.raises(InputError, match=cause):
        parse_labels(text, phrases)


def test_a_plural_means_its_singular_unless_it_is_another_thing(phrases):
    assert torch.equal(phrases.embed("Cups"), phrases.embed("cup"))
    assert not torch.equal(phrases.embed("glasses"), phrases.embed("glass"))


def test_each_phrase_is_encoded_once_and_shipped_nouns_never(monkeypatch):
    calls = []

    def encode(batch):
        calls.append(batch)
        return torch.ones(1, 2)

    monkeypatch.setattr(module, "TextEncoder", lambda *_: encode)
    cache = module.Phrases(AlignedConfig(), ["cup"], torch.tensor([[3.0, 4.0]]))
    embeddings = [cache.embed(label).tolist() for label in ("A cup", "red cup", "Red cup.")]
    assert embeddings == [[3, 4], [1, 1], [1, 1]]
    assert calls == [["red cup"]]
