"""Training PSOD and MQP, and the stand-ins that they train on."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import textsod
from psod_core import PSOD
from psod_core.store import SHIPPED
from textsod.commands import main
from textsod.datasets import read_dataset
from textsod.evaluation.metrics import iou
from textsod.training.psod.task import plateaus
from textsod.training.recipe import Joint, Recipe, Source, read_recipe
from textsod.training.trainer import LOG, train


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Three photos of a disc beside a square, with one mask over both."""
    root = tmp_path_factory.mktemp("pairs")
    for number in range(3):
        photo, mask = Image.new("RGB", (96, 96), "grey"), Image.new("L", (96, 96))
        for picture, colours in ((photo, ("red", "blue")), (mask, (255, 255))):
            top = 10 + 16 * number
            ImageDraw.Draw(picture).ellipse((4, top, 42, top + 38), colours[0])
            ImageDraw.Draw(picture).rectangle((56, 60 - top, 90, 94 - top), colours[1])
        for folder, picture in (("images", photo), ("masks", mask)):
            (root / folder).mkdir(exist_ok=True)
            picture.save(root / folder / f"={number}.png")
    assert main(["stand-ins", str(root), "-o", str(root / "out"), "--damaged", "1"]) == 0
    return root / "out"


def test_stand_ins_hold_each_object_and_rank_an_artefact_below_an_omission(stand_ins):
    for sample in read_dataset(stand_ins):
        assert np.array_equal(sample.saliency(), sum(mask() for mask in sample.alternatives))
        whole, omission, artefact = (level for _, level in sample.rated)
        assert (whole, omission) == (4, 3) and 1 <= artefact < 3
        assert iou(sample.rated[2][0]() > 200, sample.saliency() > 200) < 0.97
    assert all(row[0] == "." for row in (stand_ins / "masks.csv").read_text().split()[1:])
    assert main(["stand-ins", str(stand_ins), "-o", str(stand_ins)]) == 2


def test_stand_ins_from_pasted_objects_and_prominent_instances(shapes, coco, tmp_path):
    small = shutil.copytree(shapes, tmp_path / "small")
    for path in small.rglob("*.*"):
        Image.open(path).crop((0, 0, 320, 128)).save(path)
    content = json.loads(coco.read_text())
    corner = [[0, 0, 150, 0, 150, 150, 0, 150]]
    content["annotations"].append({"image_id": 7, "category_id": 2, "segmentation": corner})
    coco.write_text(json.dumps(content))
    out = tmp_path / "out"
    assert main(["stand-ins", str(small), str(coco), "-o", str(out), "--pasted", "2"]) == 0
    several = [sample for sample in read_dataset(out) if sample.alternatives]
    assert [("pasted" in sample.path.parts) for sample in several] == [False, True, True]
    for sample in several:
        parts = np.maximum(*(mask() for mask in sample.alternatives))
        assert iou(parts > 127, sample.saliency() > 127) > 0.99


def test_the_paper_config_learns_masks_and_their_quality(stand_ins, feature_cache, tmp_path):
    paper = read_recipe(SHIPPED / "paper.toml")
    small = replace(
        paper,
        data=[Source(stand_ins)],
        psod=replace(paper.psod, size=64, width=64, neck_width=64),
        joint=replace(paper.joint, backbone="random", rated=3),
        steps=55,
        batch=2,
        learning_rate=2e-4,
    )
    train(small, tmp_path, feature_cache, "cpu")
    psod, learnt = PSOD.from_pretrained(tmp_path, device="cpu"), 0
    for sample in read_dataset(stand_ins):  # One of the three was held out.
        scene = psod.encode(sample.path)
        masks = [candidate.mask > 0.5 for candidate in scene.candidates(min_quality=0)]
        truths = [truth() > 127 for truth in (sample.saliency, *sample.alternatives)]
        fits = [max(iou(mask, truth) for mask in masks) for truth in truths]
        whole, omission, artefact = scene.score_masks([mask() for mask, _ in sample.rated])
        learnt += min(fits) > 0.8 and whole > omission > artefact
    assert learnt >= 2
    assert textsod.Pipeline.from_pretrained(tmp_path).segment(sample.path).found


def test_davit_never_starts_from_random_weights_unasked(stand_ins, feature_cache, tmp_path):
    paper = read_recipe(SHIPPED / "paper.toml")
    with pytest.raises(textsod.InputError, match=r"joint\.backbone"):
        train(replace(paper, data=[Source(stand_ins)], joint=Joint()), tmp_path, feature_cache)


def test_the_papers_schedule_cuts_the_rate_after_five_flat_epochs():
    assert [plateaus([3, 2, *[2] * flat]) for flat in (4, 5, 9, 10)] == [0, 1, 1, 2]


def test_two_processes_share_one_run(stand_ins, coco, feature_cache, tmp_path):
    data = [Source(stand_ins), Source(coco, repeat=2)]
    train(Recipe(data, "psod", "default", steps=2, batch=1), tmp_path / "one", feature_cache, "cpu")
    (tmp_path / "recipe.toml").write_text(f"""
        part = "psod"
        init = "default"
        steps = 2
        batch = 1
        data = [{{ path = '{stand_ins}' }}, {{ path = '{coco}', repeat = 2 }}]
    """)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    options = ["--config", tmp_path / "recipe.toml", "--cache", feature_cache, "--device", "cpu"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    done = subprocess.run(
        [*launch, "-m", "textsod", "train", "-o", tmp_path / "two", *options],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved.") == 1
    assert json.loads((tmp_path / "two" / LOG).read_text())["step"] == 2
    weights = [
        folder / "psod.safetensors"
        for folder in (SHIPPED / "default", tmp_path / "one", tmp_path / "two")
    ]
    assert len({file.read_bytes() for file in weights}) == 3  # The second one's photos count too.
