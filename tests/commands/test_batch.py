import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import textsod
from textsod.commands import main


@pytest.fixture(autouse=True)
def photos(tmp_path, examples, coffee, pipeline, monkeypatch):
    monkeypatch.setattr(textsod.Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    monkeypatch.chdir(tmp_path)
    Path("in/more").mkdir(parents=True)
    shutil.copy(examples / "coffee.jpg", "in/a.jpg")
    coffee.reduce(2).save("in/a.png")
    shutil.copy(examples / "chelsea.jpg", "in/more/кот 1.JPG")
    Path("in/notes.txt").write_text("not a photo")


def log(path="out/textsod.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def files(folder="out"):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def stamps():
    return {path.name: path.stat().st_mtime_ns for path in Path("out").glob("*.png")}


def test_a_bad_file_is_reported_and_the_rest_go_on(capsys):
    Path("in/0.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:2000])
    assert main(["cut", "in", "-t", "cup", "-o", "out"]) == 2
    assert files() == ["a.jpg.cutout.png", "a.png.cutout.png", "textsod.jsonl"]
    assert [row["status"] for row in log()] == ["error", "found", "found", "not found"]
    assert log()[1]["score"] > 0.9 and 0 < log()[1]["quality"] <= 1
    assert "0.jpg: image file is truncated" in capsys.readouterr().err


def test_a_rerun_skips_only_what_is_finished_with_the_same_settings(coffee):
    command = ["cut", "in", "-t", "cup", "-o", "out"]
    assert main(command) == 0
    first = stamps()
    assert main(command) == 0 and stamps() == first
    coffee.reduce(3).save("in/a.png")
    assert main(command) == 0
    assert [name for name in first if stamps()[name] != first[name]] == ["a.png.cutout.png"]
    Path("out/a.jpg.cutout.png").write_bytes(b"half")
    assert main(command) == 0 and Image.open("out/a.jpg.cutout.png").size == (600, 400)
    for change in (["--crop"], ["--background", "red"], ["--background", "blue"], ["-t", "spoon"]):
        before = stamps()
        assert main([*command, *change]) == 0
        assert all(stamps()[name] != before[name] for name in before)
    assert len(log()) == 3


def test_globs_and_folders_leave_earlier_outputs_alone():
    for arguments in (["in"], ["in"], ["in/**/*.png"], ["in/a.png", "in/a.png.cutout.png"]):
        assert main(["cut", *arguments, "-t", "cup"]) == 0
    assert [n for n in files("in") if "cutout" in n] == ["a.jpg.cutout.png", "a.png.cutout.png"]


def test_photos_of_one_name_in_two_folders_don_t_collide():
    shutil.copy("in/a.jpg", "in/more/a.jpg")
    assert main(["cut", "in/a.jpg", "in/more/a.jpg", "--mask", "--format", "jpg", "-o", "out"]) == 0
    assert files() == ["a.jpg.mask.jpg", "more/a.jpg.mask.jpg", "textsod.jsonl"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["in/a.jpg", "in/a.jpg.cutout.png"],
        ["in/a.jpg", "--background", "in/a.jpg.cutout.png"],
        ["in/a.jpg", "--log", "in/a.jpg.cutout.png"],
    ],
)
def test_an_input_is_never_overwritten(arguments):
    shutil.copy("in/a.png", "in/a.jpg.cutout.png")
    assert main(["cut", *arguments, "-t", "cup"]) == 2
    assert Path("in/a.jpg.cutout.png").read_bytes() == Path("in/a.png").read_bytes()


def test_a_manifest_gives_each_row_its_prompt(coffee_scene):
    rows = ["sep=;", "Image;Prompt", "a.jpg;cup", 'a.jpg;"cup, spoon"', "a.jpg;../../=cup", ";"]
    rows += ["more\\кот 1.JPG;", "gone.jpg;cup"]
    Path("in/list.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    assert (
        main(["cut", "--manifest", "in/list.csv", "--mask", "--threshold", "0", "-o", "out"]) == 2
    )
    assert [row["status"] for row in log()] == ["found"] * 4 + ["error"]
    outputs = [Path(row["output"]) for row in log()[:4]]
    assert [p.parent.as_posix() for p in outputs] == ["out"] * 3 + ["out/more"]
    for path, text in zip(outputs, ["cup", "cup, spoon"], strict=False):
        assert np.abs(Image.open(path) - 255 * coffee_scene.segment(text).mask).max() <= 0.501


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_full_disk_or_ctrl_c_leaves_no_half_written_file(monkeypatch, failure, status):
    write = Path.write_bytes

    def failing(path, content):
        if content.startswith(b"\x89PNG"):
            write(path, content[:100])
            raise failure
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", failing)
        assert main(["cut", "in", "-t", "cup", "-o", "out"]) == status
    assert files() == ["textsod.jsonl"]
    with Path("out/textsod.jsonl").open("a") as file:
        file.write('{"format": 1, "photo": "in/a.j')
    assert main(["cut", "in", "-t", "cup", "-o", "out"]) == 0
    assert len(files()) == len(log()) == 3
