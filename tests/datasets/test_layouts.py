import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from scipy.io import savemat

from textsod import InputError
from textsod.datasets import read_dataset

SQUARE = np.pad(np.ones((4, 4), np.uint8), 2)


def flat_folder(root, mask, stem="a"):
    for folder in ("images", "masks"):
        (root / folder).mkdir()
    Image.new("RGB", (8, 8)).save(root / "images" / f"{stem}.JPG")
    mask.save(root / "masks" / f"{stem}.png")
    (root / "images" / "._a.jpg").write_bytes(b"resource fork")
    (root / "images" / "Thumbs.db").write_bytes(b"")
    return root


def test_group_names_are_prompts(shapes):
    samples = read_dataset(shapes)
    assert [list(sample.regions) for sample in samples] == [["blue square"]] * 3 + [
        ["red disc"]
    ] * 3
    assert np.count_nonzero(samples[0].saliency()) == 71 * 61


@pytest.mark.parametrize(
    "pixels",
    [
        SQUARE * 255,
        SQUARE,
        SQUARE > 0,
        SQUARE.astype(np.uint16),
        np.dstack([SQUARE * 128, 0 * SQUARE, 0 * SQUARE]),
        np.dstack([1 - SQUARE] * 3 + [SQUARE * 255]),
    ],
    ids=["white", "ones", "1-bit", "16-bit ones", "dark red", "cut-out"],
)
def test_masks_read_the_same_however_they_were_saved(tmp_path, pixels):
    (sample,) = read_dataset(flat_folder(tmp_path, Image.fromarray(pixels)), "widget")
    assert np.array_equal(sample.regions["widget"](), SQUARE * 255)


def test_class_numbers_are_not_taken_for_a_soft_mask(tmp_path):
    (sample,) = read_dataset(flat_folder(tmp_path, Image.fromarray(SQUARE + 1)))
    with pytest.raises(InputError, match="class numbers"):
        sample.saliency()


def test_a_wordnet_id_names_a_photo_and_a_missing_mask_is_an_error(tmp_path):
    (sample,) = read_dataset(flat_folder(tmp_path, Image.fromarray(SQUARE), "n02084071_5"))
    assert list(sample.regions) == ["n02084071"]
    (tmp_path / "masks" / "n02084071_5.png").unlink()
    with pytest.raises(InputError, match=r"n02084071_5\.JPG has no mask"):
        read_dataset(tmp_path)


def test_coco_joins_polygons_and_both_kinds_of_run_lengths(coco):
    content = json.loads(coco.read_text())
    corner = np.zeros((400, 600), np.uint8, order="F")
    corner[-5:, -5:] = 1
    for counts in ([0, 10, 400 * 600 - 10], rle.encode(corner)["counts"].decode()):
        shape = {"size": [400, 600], "counts": counts}
        content["annotations"].append({"image_id": 7, "category_id": 0, "segmentation": shape})
    coco.write_text(json.dumps(content), encoding="utf-8-sig")
    (sample,) = read_dataset(coco.parent)
    mask = sample.regions["cup"]()
    assert [mask[at] for at in ((140, 290), (9, 0), (399, 599), (10, 0))] == [255, 255, 255, 0]
    assert sample.absent() == ["wine glass", "zebra", "bus"]
    assert sample.look_alikes("cup") == ["wine glass"]


@pytest.mark.parametrize("content", ["", "[]", '{"images": []}'])
def test_other_json_is_refused(coco, content):
    coco.write_text(content)
    with pytest.raises(InputError, match="isn't COCO"):
        read_dataset(coco)


@pytest.mark.parametrize("change", [("400", "NaN"), ("400", "null"), ('"zebra"', "null")])
def test_a_bad_size_or_name_is_refused_at_once(coco, change):
    coco.write_text(coco.read_text().replace(*change))
    with pytest.raises(InputError, match="isn't COCO"):
        read_dataset(coco)


def test_a_clothing_parse_gives_a_region_for_each_class(tmp_path):
    for folder in ("photos", "masks"):
        (tmp_path / folder).mkdir()
    for stem in "ab":
        Image.new("RGB", (8, 8)).save(tmp_path / f"photos/{stem}.jpg")
    savemat(tmp_path / "label_list.mat", {"label_list": np.array(["null", "hat", "belt"], object)})
    savemat(tmp_path / "masks/a.mat", {"groundtruth": SQUARE})
    (sample,) = read_dataset(tmp_path)
    assert np.array_equal(sample.regions["hat"](), SQUARE * 255) and sample.absent() == ["belt"]
    (tmp_path / "masks/a.mat").write_text("not MATLAB")
    with pytest.raises(InputError, match=r"a\.mat isn't a MATLAB file"):
        read_dataset(tmp_path)
