"""Every form that a photo comes in gives the mask that a plain sRGB file does."""

import io
import struct
import warnings
import zlib

import numpy as np
import pillow_heif
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from psod_core.images import load_photo
from textsod import InputError
from textsod.evaluation.metrics import iou

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A profile under which the first channel is blue, and the last red.
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
# How a camera stores the pixels for each orientation.
STORED = dict(enumerate([None, 0, 3, 1, 5, 2, 6, 4], 1))


def saved(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(picture).save(buffer, **options)
    else:
        picture.save(buffer, kind, **options)
    return buffer.getvalue()


def turned(picture, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = picture if orientation == 1 else picture.transpose(STORED[orientation])
    return saved(stored, kind, exif=exif.tobytes(), quality=95)


def png(width, height, depth=8, rows=b""):
    header = struct.pack(">2I5B", width, height, depth, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(body)


def deep(picture):
    rows = (np.asarray(picture).astype("u2") * 257).astype(">u2")
    return png(*picture.size, 16, b"".join(b"\0" + row.tobytes() for row in rows))


def tensor(picture):
    return torch.tensor(np.asarray(picture))


def swapped(picture):
    return Image.merge("RGB", picture.split()[::-1])


LOSSY = ("JPEG", "WEBP", "AVIF", "HEIF")
FORMS = {
    **{
        k: lambda p, k=k: saved(p, k, quality=95) if k in LOSSY else saved(p, k)
        for k in ("JPEG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")
    },
    **{f"orientation {n}": lambda p, n=n: turned(p, n, "JPEG") for n in STORED},
    **{f"turned {k}": lambda p, k=k: turned(p, 6, k) for k in ("WEBP", "AVIF", "HEIF", "PNG")},
    "progressive": lambda p: saved(p, "JPEG", progressive=True, quality=95),
    "CMYK JPEG": lambda p: saved(p.convert("CMYK"), "JPEG", quality=95),
    "CMYK TIFF": lambda p: saved(p.convert("CMYK"), "TIFF"),
    "16-bit": deep,
    "alpha": lambda p: saved(p.convert("RGBA")),
    "profile": lambda p: saved(swapped(p), icc_profile=SWAPPED),
    "profile in JPEG": lambda p: saved(swapped(p), "JPEG", icc_profile=SWAPPED, quality=95),
    "broken profile": lambda p: saved(p, icc_profile=SRGB[:40]),
    "uint8": np.asarray,
    "uint16": lambda p: np.asarray(p).astype("u2") * 257,
    "float": lambda p: np.asarray(p) / 255,
    "tensor, channels last": tensor,
    "tensor, channels first": lambda p: tensor(p).permute(2, 0, 1) / 255,
    "batch of one": lambda p: (tensor(p).permute(2, 0, 1)[None] / 255).bfloat16().requires_grad_(),
}
# These hold another picture than the photo, so each comes with that picture.
POORER_FORMS = {
    "palette": lambda p: (saved(few := p.quantize()), few),
    "GIF": lambda p: (saved(few := p.quantize(), "GIF"), few),
    "greyscale": lambda p: (saved(grey := p.convert("L")), grey),
    "grey with alpha": lambda p: (saved(p.convert("LA")), p.convert("L")),
    "16-bit grey": lambda p: (
        saved(Image.fromarray(np.asarray(grey := p.convert("L")).astype("u2") * 257), "TIFF"),
        grey,
    ),
    "1-bit": lambda p: (saved(bits := p.convert("1", dither=Image.Dither.NONE)), bits),
    "boolean array": lambda p: (np.asarray(bits := p.convert("1", dither=Image.Dither.NONE)), bits),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_plain_mask(form, pipeline, coffee, coffee_scene):
    mask = pipeline.segment(FORMS[form](coffee), "cup").mask
    assert iou(mask > 0.5, coffee_scene.segment("cup").mask > 0.5) >= 0.97


@pytest.mark.parametrize("form", POORER_FORMS)
def test_a_poorer_form_gives_the_mask_of_the_same_picture_in_rgb(form, pipeline, coffee):
    image, same = POORER_FORMS[form](coffee)
    masks = [
        pipeline.segment(i, "cup", threshold=0).mask > 0.5 for i in (image, same.convert("RGB"))
    ]
    assert masks[0].any() and iou(*masks) >= 0.97


@pytest.mark.parametrize("name", ["wrong.PNG", "with spaces.JPG", "фото 写真.heic", "bare"])
def test_a_file_s_name_makes_no_difference(name, tmp_path, examples, coffee):
    (tmp_path / name).write_bytes((examples / "coffee.jpg").read_bytes())
    assert np.array_equal(load_photo(tmp_path / name).rgb, coffee)


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WEBP", "PNG", "AVIF"])
def test_the_first_of_several_frames_is_used_and_that_is_said(kind, pipeline, coffee):
    content = saved(coffee, kind, save_all=True, append_images=[coffee.rotate(90)])
    with pytest.warns(UserWarning, match="only the first"):
        result = pipeline.segment(content, "cup")
    assert "only the first" in result.to_dict(masks=False)["note"]
    first = Image.open(io.BytesIO(content)).convert("RGB")
    assert np.array_equal(result.mask, pipeline.segment(first, "cup").mask)


def test_a_phone_s_preview_frame_isn_t_worth_a_note(coffee):
    assert load_photo(saved(coffee, "MPO", save_all=True, append_images=[coffee])).note is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
@pytest.mark.parametrize("share", [0.001, 0.6])
def test_a_truncated_file_is_named(kind, share, coffee, tmp_path):
    content = saved(coffee, kind)
    (path := tmp_path / "half.img").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"half\.img"), warnings.catch_warnings(action="ignore"):
        load_photo(path)


@pytest.mark.parametrize(
    ("size", "cause"),
    [((16320, 12240), "truncated"), ((20000, 20000), "210 megapixels"), ((70000, 2), "65535")],
)
def test_the_limits_are_above_a_phone_s_photo_and_need_no_decoding(size, cause):
    with pytest.raises(InputError, match=cause), warnings.catch_warnings(action="error"):
        load_photo(png(*size)[:-14])


@pytest.mark.parametrize(
    ("size", "cause"), [((16320, 12240), "truncated"), ((20000, 20000), "210")]
)
def test_a_jpeg_has_the_same_limits(size, cause):
    content, limit = saved(Image.new("L", (8, 8)), "JPEG"), Image.MAX_IMAGE_PIXELS
    at = content.index(b"\xff\xc0") + 5
    with pytest.raises(InputError, match=cause):
        load_photo(content[:at] + struct.pack(">2H", *size[::-1]) + content[at + 4 : -2])
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (torch.zeros(3, 9, 3), "first or last"),
        (torch.zeros(2, 3, 9, 9), "one photo at a time"),
        (np.full((9, 9, 3), 200, np.uint16), "under 256"),
    ],
)
def test_an_ambiguous_array_is_told_why(array, cause):
    with pytest.raises(InputError, match=cause):
        load_photo(array)


@given(
    size=st.sampled_from([(1, 1), (2000, 100), (3, 900)]) | st.tuples(*[st.integers(1, 1100)] * 2),
    mode=st.sampled_from(["RGB", "RGBA", "L", "LA", "P", "1", "CMYK"]),
    text=st.sampled_from([None, " ", "A CUP.", "cups", "cup and spoon"]),
)
def test_any_size_mode_and_prompt_give_a_sound_cutout(pipeline, coffee, size, mode, text):
    picture = coffee.resize(size).convert(mode)
    result = pipeline.segment(picture, text, threshold=0)
    mask, cutout = result.mask, np.asarray(result.cutout())
    assert (mask.shape, mask.dtype) == (size[::-1], np.float32)
    assert mask.min() >= 0 and mask.max() <= 1
    assert np.abs(cutout[..., 3] - 255 * mask).max() <= 0.501
    opaque = cutout[..., 3] == 255
    assert np.array_equal(cutout[opaque, :3], np.asarray(picture.convert("RGB"))[opaque])
    assert not cutout[cutout[..., 3] == 0].any()
