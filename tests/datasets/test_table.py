import numpy as np
import pytest
from PIL import Image

from textsod import InputError
from textsod.datasets import read_dataset

CLEAN = "photo,mask,level\né.jpg,m/all.png,\né.jpg,m/one.png,\né.jpg,m/one.png,2.5\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "m").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "é.jpg")
    Image.new("L", (4, 4), 255).save(tmp_path / "m/all.png")
    Image.fromarray(np.eye(4, dtype=bool)).save(tmp_path / "m/one.png")
    return tmp_path / "masks.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("m/", "m\\"),
        CLEAN.replace(",", ";").replace("2.5", "2,5") + ";;\n\n",
        CLEAN.replace(",", "\t").replace("photo", " Photo "),
        CLEAN.replace(",", ", ").replace("m/one.png", '"m/one.png"').replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301").replace("\n", ",note\n"),
    ],
    ids=["clean", "Windows", "German Excel", "tabs", "typed", "macOS, with notes"],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    table.write_bytes(text.encode())
    (sample,) = read_dataset(table.parent)
    assert sample.saliency().min() == 255
    assert [mask().sum() for mask in sample.alternatives] == [4 * 255]
    assert [(mask().sum(), level) for mask, level in sample.rated] == [(4 * 255, 2.5)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("2.5", "5").encode(), "line 4.*1 to 4"),
        (CLEAN.replace("2.5", "2,5").encode(), "line 4 has more cells"),
        (CLEAN.replace("all", "gone").encode(), "line 2.*gone.png"),
        (CLEAN.replace("level", "score").encode(), "'score'"),
        (b"", "header"),
    ],
)
def test_a_mistake_in_a_table_is_named(table, content, cause):
    table.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_dataset(table)
