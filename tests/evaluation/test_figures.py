import json

import pytest
from PIL import Image

from textsod.commands import main
from textsod.evaluation import speed
from textsod.evaluation.text import Answer, summarise


def test_figures_follow_their_definitions():
    answers = [
        Answer("a", "names", "cup", True, 0.8),
        Answer("a", "names", "fork", False, 0.0),
        Answer("a", "rewording", "cup", True, 0.6),
        Answer("a", "look-alike", "bowl", True, 0),
        *[Answer("b", "look-alike", name, False, 0) for name in ("dog", "cow", "bear")],
    ]
    figures = {name: figure.value for name, figure in summarise(answers).items()}
    assert figures["Names"] == pytest.approx(0.4)
    assert figures["Present but not found"] == 0.5
    assert figures["Rewordings / names"] == pytest.approx(0.75)  # On the same pairs only.
    assert figures["Look-alike found"] == 0.5  # Each photo counts once.
    assert "Absent but found" not in figures


def test_eval_text_scores_a_coco_file(coco, capsys):
    sheet = coco.with_name("worst.png")
    assert main(["eval", "text", str(coco), "--json", "--sheet", str(sheet)]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert figures["Names"]["value"] > 0.75
    assert figures["Rewordings / names"]["value"] > 0.9
    assert figures["Absent but found"] == {"value": 0, "pairs": 3}
    assert Image.open(sheet).getbbox()


def test_bench_reports_medians_for_the_peer_and_for_us(pipeline, examples):
    photos = speed.megapixel_photos(examples, 1)
    assert photos[0].size == (1000, 1000)
    seen = []

    class Peer:
        def at(self, _):
            return lambda _: None

        def __call__(self, photo):
            seen.append(photo.size)

    times = speed.warm_times(pipeline, Peer(), photos)
    assert {speed.PEER, "Warm call", "Warm call, new phrase", "Next prompt"} <= set(times)
    assert seen == [(1000, 1000)] * 2
