"""Co-saliency, with the shipped weights."""

import gc
import io
import json

import numpy as np
import pytest
from PIL import Image
from upath import UPath

import textsod
from psod_core.photo import Photo
from textsod import group
from textsod.commands import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory, examples, coffee, chelsea, joined):
    """The cat left of the astronaut, right of the coffee, and alone. Then the coffee alone."""
    root = tmp_path_factory.mktemp("group")
    astronaut = Image.open(examples / "astronaut.jpg").resize((400, 400))
    beside = Image.fromarray(np.hstack([chelsea.resize((600, 400)), astronaut]))
    for name, picture in zip("abcd", (beside, joined, chelsea, coffee), strict=True):
        picture.save(root / f"{name}.png")
    return root


@pytest.mark.parametrize("text", [None, "cat"])
def test_the_common_thing_is_named_masked_and_missed_where_it_is_absent(pipeline, folder, text):
    results = pipeline.segment_group(sorted(folder.iterdir()), text)
    assert [result.found for result in results] == [True, True, True, False]
    assert results[0].label in ("cat", "kitten")
    left, right = (result.mask > 0.5 for result in results[:2])
    assert left[:, :600].mean() > 0.5 > 0.03 > left[:, 600:].mean()
    assert right[:, 600:].mean() > 0.5 > 0.03 > right[:, :600].mean()
    assert np.array_equal(
        np.asarray(results[2].cutout())[150, 225, :3],
        Image.open(folder / "c.png").getpixel((225, 150)),
    )


def test_a_long_group_holds_no_more_photos_than_its_sample(pipeline, folder, monkeypatch):
    def alive():
        gc.collect()
        return sum(type(thing) is Photo for thing in gc.get_objects())

    monkeypatch.setattr(group, "SAMPLE", 2)
    before, encode, counts = alive(), pipeline.encode, []
    monkeypatch.setattr(pipeline, "encode", lambda image: counts.append(alive()) or encode(image))
    files = [io.BytesIO((folder / "c.png").read_bytes()) for _ in range(7)]
    results = pipeline.segment_group(iter(files))
    assert len(counts) == 7 and max(counts) - before <= 4
    assert alive() == before
    assert all(result.cutout().size == (451, 300) for result in results)


def test_groups_of_none_and_of_one(pipeline, chelsea):
    assert pipeline.segment_group([]) == []
    assert pipeline.segment_group([chelsea])[0].found
    with pytest.raises(textsod.InputError, match="list of photos"):
        pipeline.segment_group("photos")


def test_cut_common_writes_each_photo_that_has_it(pipeline, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    assert main(["cut", str(folder), "--common", "-o", str(tmp_path), "--json"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["found"] for row in rows] == [True, True, True, False]
    assert sorted(p.name for p in tmp_path.glob("*.png")) == [f"{n}.png.cutout.png" for n in "abc"]


def test_cut_common_reads_a_store_and_names_a_bad_prompt(pipeline, folder, monkeypatch, capsys):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    monkeypatch.chdir(folder.parent)  # For the log.
    for name in "bc":
        UPath(f"memory://in/{name}.png").write_bytes((folder / f"{name}.png").read_bytes())
    command = ["cut", "memory://in", "--common", "-o", "memory://out"]
    assert main(command) == 0 and len([*UPath("memory://out").glob("*.png")]) == 2
    assert main([*command, "-t", "very " * 70]) == 2
    assert "fewer words" in (said := capsys.readouterr().err) and "Traceback" not in said
