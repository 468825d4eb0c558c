import json
import shutil

import numpy as np
import pytest
from PIL import Image

from textsod import InputError
from textsod.commands import main
from textsod.datasets import read_dataset
from textsod.training.labelling.boxes import Boxed, BoxTeacher
from textsod.training.labelling.named import find_named, nearest
from textsod.training.labelling.writer import Job, Labels, write_coco
from textsod.training.turns import in_turns

KINDS = {"person": "person", "chair": "furniture", "table": "furniture", "cup": "kitchen"}


def block(x0, y0, x1, y1):
    mask = np.zeros((100, 100), bool)
    mask[y0:y1, x0:x1] = True
    return mask


def mended(*things):
    boxes = [Boxed(name, np.array(corners) / 100) for name, corners, _ in things]
    return BoxTeacher(KINDS, ["table"]).mended(boxes, np.stack([mask for *_, mask in things]))


def test_a_table_takes_in_its_cup_and_not_its_diner():
    top, cup, diner = (10, 40, 90, 90), (40, 50, 60, 70), (70, 10, 85, 60)
    bare = block(*top) & ~block(*cup) & ~block(*diner)
    labels = mended(
        ("table", top, bare), ("cup", cup, block(*cup)), ("person", diner, block(*diner))
    )
    assert np.array_equal(dict(labels.instances)["table"], block(*top) & ~block(*diner))


def test_a_large_mask_loses_its_speckles_and_a_small_one_gains_no_fat():
    masks = np.zeros((2, 640, 640), bool)
    masks[0, 100:400, 100:400] = True
    masks[0, 200:208, 200:208] = False
    masks[1, 500:530, 513:517] = masks[1, 513:517, 500:530] = True  # A cross.
    boxes = [Boxed("table", np.array([100, 100, 400, 400]) / 640)]
    boxes += [Boxed("cup", np.array([500, 500, 530, 530]) / 640)]
    found = dict(BoxTeacher(KINDS).mended(boxes, masks).instances)
    assert found["table"].sum() == 300**2
    assert np.array_equal(found["cup"], masks[1])


def test_scraps_crowds_and_a_chair_that_got_its_sitter_are_unsure():
    seat, small = (20, 20, 70, 90), (0, 0, 5, 5)
    labels = mended(("person", seat, block(*seat)), ("chair", seat, block(*seat)))
    assert (labels.unsure, [name for name, _ in labels.instances]) == ({"chair"}, ["person"])
    assert mended(("chair", seat, block(20, 20, 25, 25))).unsure == {"chair"}
    assert mended(*[("cup", small, block(*small))] * 13).unsure == {"cup"}


def test_an_interrupted_run_labels_no_photo_twice(shapes, tmp_path):
    paths, calls = sorted(shapes.glob("Image/red_disc/*")), []

    def label(photo):
        calls.append(photo.rgb.sum())
        if len(calls) == 2:
            raise KeyboardInterrupt
        return Labels([("disc", photo.rgb[..., 1] < 50)], absent=["cup"], unsure=["chair"])

    jobs = [Job(path, label, None) for path in paths]
    with pytest.raises(KeyboardInterrupt):
        write_coco(jobs, KINDS, tmp_path / "out.json")
    assert write_coco(jobs, KINDS, tmp_path / "out.json") == 3
    assert len(calls) == 4 and [file.name for file in tmp_path.iterdir()] == ["out.json"]
    first = read_dataset(tmp_path / "out.json")[0]
    assert first.path.samefile(paths[0])
    assert (list(first.regions), first.absent(), first.unsure) == (["disc"], ["cup"], ["chair"])


def test_labelling_never_replaces_a_file(shapes, tmp_path, capsys):
    (out := tmp_path / "out.json").write_text("mine")
    assert main(["label", "stuff", str(shapes), "-t", "sky", "-o", str(out)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "mine"


def test_names_take_turns():
    assert in_turns(["a1", "a2", "a3", "b1"], lambda item: item[0], 2) == ["a1", "b1", "a2"]


def test_yolo_boxes_and_polygons_become_masks(coco):
    folder, out = coco.parent, coco.with_name("out.json")
    (folder / "labels").mkdir()
    (folder / "labels/coffee.txt").write_text("0 .485 .4 .4 .72\n\n2 0 0 .1 0 .1 .1 0 .1\n")
    assert main(["label", "yolo", str(folder), "--classes", str(coco), "-o", str(out)]) == 0
    assert len(json.loads(out.read_text())["annotations"]) == 2
    (sample,) = read_dataset(out)
    cup = sample.regions["cup"]()
    assert cup[140, 290] and not cup[22, 175]  # A corner of the box.
    assert np.count_nonzero(sample.regions["zebra"]()) == 60 * 40


def test_photos_are_named_by_a_list_a_wordnet_id_or_their_folder(tmp_path, pipeline):
    (folder := tmp_path / "Tea_Pot").mkdir()
    for stem in ("a", "b", "listed", "n02088364_7"):
        Image.new("RGB", (8, 8)).save(folder / f"{stem}.png")
    (names := tmp_path / "val.txt").write_text("listed.JPEG 340\r\n\r\n", "utf-8-sig")
    photos = in_turns(find_named([folder], names), lambda photo: photo.name, 1)
    assert sorted(photo.phrase for photo in photos) == ["beagle", "tea pot", "zebra"]
    assert nearest(photos, ["kettle"], pipeline.phrases)[0].phrase == "tea pot"
    names.write_text("listed.JPEG,340")
    with pytest.raises(InputError, match="line 1"):
        find_named([folder], names)


def test_a_named_photo_is_kept_only_if_the_name_fits(examples, tmp_path):
    for name in ("cat", "bulldozer"):
        (tmp_path / name).mkdir()
        Image.open(examples / "chelsea.jpg").crop((-150, 0, 600, 300)).save(
            tmp_path / name / "a.png"
        )
    assert main(["label", "named", str(tmp_path), "-o", str(tmp_path / "out.json")]) == 0
    (sample,) = read_dataset(tmp_path / "out.json")
    cat = sample.regions["cat"]()
    assert cat[150, 350] and not cat[150, 50] and not sample.searched


def test_scenes_get_cocos_names_and_a_lone_object_does_not(examples, tmp_path):
    for name in ("coffee.jpg", "chelsea.jpg"):
        shutil.copy(examples / name, tmp_path)
    (classes := tmp_path / "classes.txt").write_text("cup\nspoon\ndining table\ncat\nzebra\n")
    out = tmp_path / "out.json"
    assert main(["label", "scenes", str(tmp_path), "--classes", str(classes), "-o", str(out)]) == 0
    (sample,) = read_dataset(out)
    assert sample.regions["cup"]()[140, 290] and {"cat", "zebra"} <= set(sample.absent())


def test_stuff_fills_in_around_the_things(coco, feature_cache):
    content = json.loads(coco.read_text())
    second = {"id": 8, "file_name": "cat.jpg", "width": 451, "height": 300}
    coco.write_text(json.dumps(content | {"images": [*content["images"], second]}))
    Image.effect_noise((451, 300), 40).save(coco.parent / "images/cat.jpg")
    out, options = coco.with_name("out.json"), ["-t", "wooden table, sky, grass"]
    assert (
        main(["label", "stuff", str(coco), "-o", str(out), "--cache", str(feature_cache), *options])
        == 0
    )
    sample = read_dataset(out)[0]
    table = sample.regions["wooden table"]()
    assert table[60, 550] and not table[140, 290] and "sky" not in sample.regions
