import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

from psod_core import PSOD
from psod_core.candidate import Candidate
from psod_core.edges.foreground import cut_out
from psod_core.images import shrink, to_bytes
from psod_core.masks import crisp
from psod_core.photo import Photo
from psod_core.prompts import Prompt


@pytest.fixture(scope="module")
def refiner():
    return PSOD.from_pretrained(device="cpu").finish


def furry(side, strands):
    """A disc's true alpha, with fine hairs around it."""
    rng, picture = np.random.default_rng(0), Image.new("L", (2 * side, 2 * side))
    draw = ImageDraw.Draw(picture)
    draw.circle((side, side), side / 2, 255)
    for angle in rng.uniform(0, 2 * np.pi, strands):
        reach = np.array([0.48, rng.uniform(0.52, 0.56)])[:, None]
        turns = angle + np.array([0, rng.normal(0, 0.02)])
        ends = side * (1 + reach * np.stack([np.cos(turns), np.sin(turns)], 1))
        draw.line(ends.ravel().tolist(), 255, 2)
    return np.asarray(picture.reduce(2), np.float32) / 255


def composite(alpha, front=(200, 120, 40), back=(30, 90, 200)):
    return np.rint(alpha[..., None] * front + (1 - alpha[..., None]) * back).astype(np.uint8)


def candidate(alpha, refiner, shift=0, **fields):
    soft = ndimage.gaussian_filter(shrink(to_bytes(alpha), 192).numpy() / 255, 1.5)
    logits = crisp(torch.tensor(soft - 0.5).float().roll(shift, 1)[None], 3)[0]
    return Candidate(logits, Photo(composite(alpha)), refiner, 1, "disc", **fields)


def test_an_edge_that_is_off_ends_up_crisp_and_in_place_on_a_large_photo(refiner):
    truth = furry(3000, 0)
    rough = candidate(truth, refiner, shift=1)
    mask, inside = rough.mask, truth > 0.5
    perimeter = np.pi * 1500
    assert np.abs(rough.unrefined(truth.shape) - truth).sum() > 8 * perimeter
    assert np.abs(mask - truth).sum() < perimeter
    assert (mask[ndimage.minimum_filter(inside, 17)] == 1).all()
    assert (mask[~ndimage.maximum_filter(inside, 17)] == 0).all()


def test_fur_gets_real_alpha(refiner):
    truth = furry(800, 2500)
    rough = candidate(truth, refiner)
    errors = [np.abs(m - truth).sum() for m in (rough.mask, rough.unrefined(truth.shape))]
    assert errors[0] < 0.6 * errors[1]
    assert np.mean(np.abs(rough.mask - 0.5)[np.abs(truth - 0.5) < 0.25] < 0.45) > 0.7


def test_refining_keeps_to_a_box_and_to_a_click(refiner):
    truth = furry(400, 0)
    prompt = Prompt.from_pixels(truth.shape, (0, 0, 251, 400), [(96, 200, True)])
    rough = candidate(truth, refiner, shift=-4, prompt=prompt)
    assert rough.mask[200, 250] == 1 and not rough.mask[:, 251:].any()
    assert rough.mask[200, 96] > 0.5


def test_a_cutout_has_none_of_the_old_background():
    alpha = ndimage.gaussian_filter(furry(900, 1500), 1.5).round(4)
    cutout = cut_out(composite(alpha), alpha, None).astype(int)
    halos = [
        alpha[..., None] * np.abs(rgb - (200, 120, 40))
        for rgb in (composite(alpha), cutout[..., :3])
    ]
    assert halos[0].max() > 40 and halos[1].max() < 6


def test_a_cutout_of_a_cutout_is_the_same():
    alpha = furry(200, 200)
    first = cut_out(composite(alpha), alpha, None)
    assert np.array_equal(cut_out(first[..., :3].copy(), alpha, first[..., 3]), first)
