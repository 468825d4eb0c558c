import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from psod_core.images import load_photo
from textsod import InputError

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


def saved(picture, kind="PNG", **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def test_every_kind_of_input_gives_the_same_pixels(tmp_path):
    content = saved(Image.fromarray(RGB))
    (path := tmp_path / "фото 1.JPG").write_bytes(content)
    arrays = [RGB, RGB / 255, RGB.astype(np.uint16) * 257, RGB[::-1].copy()[::-1]]
    for image in (path, str(path), content, io.BytesIO(content), Image.fromarray(RGB), *arrays):
        assert np.array_equal(load_photo(image).rgb, RGB)


def test_a_photo_owns_its_pixels():
    photo = load_photo(array := RGB.copy())
    array[:] = 0
    assert np.array_equal(photo.rgb, RGB)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, RGB[:, ::-1]), (3, RGB[::-1, ::-1]), (6, np.rot90(RGB)), (8, np.rot90(RGB, -1))],
)
def test_orientation_is_applied_once(orientation, stored, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(load_photo(saved(Image.fromarray(stored), kind, exif=exif)).rgb, RGB)


def test_sixteen_bit_grey_is_scaled_not_clipped():
    photo = load_photo(saved(Image.fromarray(RGB[..., 0].astype(np.uint16) * 257)))
    assert np.array_equal(photo.rgb[..., 1], RGB[..., 0])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "CMYK", "RGBA"])
def test_other_modes_become_rgb(mode):
    picture = Image.fromarray(RGB).convert(mode)
    assert np.array_equal(load_photo(saved(picture, "TIFF")).rgb, picture.convert("RGB"))


def test_what_transparency_hides_is_not_seen():
    hidden = np.dstack([RGB, np.zeros((6, 9), np.uint8)])
    assert (load_photo(hidden).square(8) == 1).all()


def test_a_colour_profile_is_applied_for_the_model_and_kept_for_the_cutout():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    photo = load_photo(saved(Image.new("RGB", (4, 4), "red"), icc_profile=swapped))
    assert photo.profile == swapped and photo.rgb[0, 0].tolist() == [255, 0, 0]
    assert photo.square(2)[0, :, 0, 0].tolist() == pytest.approx([0, 0, 1], abs=0.01)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ("missing.jpg", "missing.jpg"),
        (b"", "known format"),
        (saved(Image.fromarray(RGB))[:-60], "truncated"),
        (RGB.astype(float), r"in \[0, 1\]"),
        (np.full((2, 2, 3), np.nan), r"in \[0, 1\]"),
        (RGB.astype(int), "ambiguous"),
        (RGB.transpose(2, 0, 1), r"\(H, W, 3\)"),
        (RGB[:0], r"\(H, W, 3\)"),
        (None, "NoneType"),
    ],
    ids=range(9),
)
def test_bad_input_names_its_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        load_photo(image)
