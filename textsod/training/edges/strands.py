"""Subjects with known alpha: a labelled object, with hair, fur, twigs or holes drawn on it.

Saliency masks are all but binary, so these are what teaches partial transparency.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

SIDE, SUPERSAMPLING, JOINTS = 288, 2, 7
# The ranges of their length and width in pixels, their number, and their opacity.
STYLES = {
    "fur": ((4, 22), (0.5, 1.3), (1200, 3000), (0.4, 1.0)),
    "hair": ((25, 110), (0.5, 1.3), (400, 1800), (0.2, 0.9)),
    "flyaway": ((20, 90), (0.5, 1.3), (15, 120), (0.4, 1.0)),
    "twigs": ((15, 90), (2.0, 9.0), (8, 70), (1.0, 1.0)),
}
ODDS = {"bare": 0.25, "fur": 0.25, "hair": 0.3, "flyaway": 0.08, "twigs": 0.12}


def subject(photo: Image.Image, mask: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A square of the object's edge, as premultiplied RGBA in the channels of a CMYK picture.

    Pillow resamples those four alike, where it would multiply RGBA by its alpha again.
    """
    x, y = edge_point(np.asarray(mask), rng)
    span = min(SIDE / rng.uniform(1, 2.2), *photo.size)
    left, top = np.clip([x - span / 2, y - span / 2], 0, np.array(photo.size) - span)
    box, big = (left, top, left + span, top + span), (SUPERSAMPLING * SIDE,) * 2
    soft = np.asarray(mask.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box), np.float32)
    soft = ndimage.gaussian_filter(soft, 3)
    # The cut keeps within the label, since the object's own rim holds its old background.
    body = Image.fromarray(soft).resize(big, Image.Resampling.BILINEAR)
    alpha = Image.fromarray(np.asarray(body) > 205).convert("RGB")
    if rng.random() < 0.2:
        for centre in rng.uniform(0, big[0], (rng.integers(3, 40), 1, 2)):
            corners = centre + rng.normal(0, rng.uniform(4, 25), (4, 2))
            ImageDraw.Draw(alpha).polygon(corners.ravel().tolist(), "black")
    pixels = photo.resize(big, Image.Resampling.BICUBIC, box)
    colour = Image.composite(pixels, Image.new("RGB", big), alpha.getchannel(0))
    style = str(rng.choice(list(ODDS), p=list(ODDS.values())))
    if style in STYLES:
        _grow(colour, alpha, np.asarray(pixels.reduce(4 * SUPERSAMPLING)), soft, style, rng)
    layer = Image.merge("CMYK", (*colour.split(), alpha.getchannel(0))).reduce(SUPERSAMPLING)
    defocus = rng.choice([0, 0.5, 1, 2.5], p=[0.35, 0.35, 0.2, 0.1]) * rng.uniform(0.6, 1.4)
    return layer.filter(ImageFilter.GaussianBlur(float(defocus)))


def edge_point(mask: NDArray[np.uint8], rng: np.random.Generator) -> tuple[int, int]:
    """The (x, y) of a random pixel on a mask's edge, or anywhere if it has none."""
    inside = mask[::2, ::2] > 127
    edge = (inside[1:, 1:] != inside[:-1, 1:]) | (inside[1:, 1:] != inside[1:, :-1])
    if not edge.any():
        return int(rng.integers(mask.shape[1])), int(rng.integers(mask.shape[0]))
    y, x = divmod(int(rng.choice(np.flatnonzero(edge))), edge.shape[1])
    return 2 * x + 1, 2 * y + 1


def _grow(
    colour: Image.Image,
    alpha: Image.Image,
    palette: NDArray[np.uint8],
    soft: NDArray[np.float32],
    style: str,
    rng: np.random.Generator,
) -> None:
    """Draw strands in tufts. They start within the body, and leave it at a slant."""
    length, width, count, opacity = (rng.uniform(*span) for span in STYLES[style])
    rim = np.argwhere((soft > 190) & (soft < 235))
    if not len(rim):
        return
    if rng.random() < 0.4:  # Only one side of it is hairy.
        along = rim @ rng.normal(size=2)
        rim = rim[along >= np.median(along)]
    count, tufts = int(count), max(int(count / rng.choice([1, 6, 25])), 1)
    roots, tuft = rim[rng.integers(len(rim), size=tufts)], rng.integers(tufts, size=count)
    down, across = (
        slope[tuple(roots.T)] for slope in np.gradient(ndimage.uniform_filter(soft, 21))
    )
    outward = np.stack([-down, -across], 1) / (np.hypot(down, across)[:, None] + 1e-6)
    heading = outward + rng.normal(0, 0.45, 2)
    wild = rng.uniform(0.05, 0.5)
    angle = np.arctan2(*heading.T) + rng.normal(0, 0.5) + rng.normal(0, wild, tufts)
    bends = rng.normal(0, wild / 2, (tufts, JOINTS))[tuft] + rng.normal(
        0, wild / 4, (count, JOINTS)
    )
    angles = angle[tuft, None] + bends.cumsum(1)
    lengths = length * rng.uniform(0.5, 1.3, tufts)[tuft] * rng.uniform(0.4, 1.2, count)
    moves = np.stack([np.sin(angles), np.cos(angles)], -1) * lengths[:, None, None] / JOINTS
    starts = roots[tuft] + rng.normal(0, 1 + length / 25, (count, 2))
    starts -= moves[:, 0] * rng.uniform(0.5, 4, (count, 1))
    paths = (starts[:, None] + moves.cumsum(1) - moves[:, :1])[..., ::-1] * SUPERSAMPLING
    sources = ((roots - 6 * outward)[tuft] // 4).astype(int).clip(0, len(palette) - 1)
    dye = 0.9 * (rng.random() < 0.3)
    shades = (1 - dye) * palette[tuple(sources.T)] + dye * rng.uniform(0, 255, 3)
    shades = (shades * rng.normal(1, rng.uniform(0.03, 0.2), (count, 1))).clip(0, 255).astype(int)
    pens, cover = [ImageDraw.Draw(layer, "RGBA") for layer in (colour, alpha)], round(255 * opacity)
    for path, shade in zip(paths.reshape(count, -1).tolist(), shades.tolist(), strict=True):
        for pen, ink in zip(pens, (shade, (255, 255, 255)), strict=True):
            pen.line(path, (*ink, cover), round(width * SUPERSAMPLING))
