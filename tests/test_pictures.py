import io
import json

import numpy as np
import pytest
from PIL import Image, ImageCms
from pycocotools import mask as rle

from psod_core.photo import Photo
from textsod import InputError
from textsod.pictures import PALETTE, Style, parse_colour


@pytest.fixture(scope="module")
def cup(coffee_scene):
    return coffee_scene.segment("cup")


@pytest.mark.parametrize(
    "background", ["lime", "#0F0", (0, 255, 0), Image.new("RGB", (7, 90), "lime")]
)
def test_a_new_background_is_behind_the_subject_alone(cup, coffee, background):
    pixels = np.asarray(cup.cutout(background))
    assert pixels.shape == (400, 600, 3)
    assert (pixels[cup.mask == 0] == (0, 255, 0)).all()
    assert np.array_equal(pixels[cup.mask == 1], np.asarray(coffee)[cup.mask == 1])


def test_blur_leaves_the_subject_sharp_and_no_glow_around_it(cup, coffee):
    pixels = np.where((cup.mask > 0)[..., None], 255, np.asarray(coffee) // 4).astype(np.uint8)
    blurred = np.asarray(Style(background="blur").draw(Photo(pixels), np.ceil(cup.mask), []))
    assert (blurred[cup.mask > 0] == 255).all()
    assert blurred[cup.mask == 0].max() < 70
    grain = [np.abs(np.diff(p[380, :, 0].astype(int))).mean() for p in (blurred, pixels)]
    assert grain[0] < grain[1] / 3


@pytest.mark.parametrize("background", ["lme", "#00ff0080", (0, 300, 0), (1, 2)])
def test_a_bad_background_is_refused(cup, background):
    with pytest.raises(InputError, match="colour"):
        cup.cutout(background)


def test_crop_loses_nothing_and_invert_keeps_the_rest(cup):
    whole, cropped = cup.cutout(), cup.cutout(crop=True)
    assert np.asarray(cropped)[..., 3].sum() == np.asarray(whole)[..., 3].sum()
    assert cropped.getchannel("A").getbbox() == (0, 0, *cropped.size) != (0, 0, 600, 400)
    both = np.asarray(whole)[..., 3].astype(int) + np.asarray(cup.cutout(invert=True))[..., 3]
    assert np.abs(both - 255).max() <= 1


def test_an_overlay_gives_each_label_its_colour(coffee_scene, coffee):
    overlay = coffee_scene.segment("giraffe, cup, spoon").overlay()
    for at, number in (((290, 140), 1), ((360, 285), 2)):
        tinted = 0.55 * np.array(coffee.getpixel(at)) + 0.45 * np.array(
            parse_colour(PALETTE[number])
        )
        assert overlay.getpixel(at) == pytest.approx(tinted, abs=2)


def test_json_holds_the_mask_as_coco_does(cup):
    record = json.loads(json.dumps(cup.to_dict()))
    assert record["format"] == 1
    assert np.array_equal(rle.decode(record["segmentation"]), cup.mask > 0.5)
    x, y, width, height = record["bbox"]
    assert (x, y, x + width, y + height) == cup.box
    assert record["area"] == (cup.mask > 0.5).sum()


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "a.jpg"])
def test_a_file_is_upright_with_its_profile_and_without_its_gps(pipeline, coffee, tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[0x0112], exif.get_ifd(0x8825)[2] = 6, (52.0, 22.0, 1.0)
    stored = coffee.transpose(Image.Transpose.ROTATE_90)
    stored.save(file := io.BytesIO(), "JPEG", exif=exif, icc_profile=profile, xmp=b"<GPSLatitude/>")
    pipeline.segment(file, "cup").save(tmp_path / name, background="red" if "jpg" in name else None)
    with Image.open(tmp_path / name) as written:
        assert (written.size, written.info["icc_profile"]) == ((600, 400), profile)
        assert not {0x0112, 0x8825} & set(written.getexif())
    assert b"GPSLatitude" not in (tmp_path / name).read_bytes()


def test_a_transparent_jpeg_is_refused(cup, tmp_path):
    with pytest.raises(InputError, match="JPEG has no transparency"):
        cup.save(tmp_path / "cup.jpg")
    assert not any(tmp_path.iterdir())
