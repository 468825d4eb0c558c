"""Several true masks for a photo, from labels that give it one or none."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from textsod.datasets import Sample

Pixels = NDArray[np.uint8]
PROMINENT = 0.05  # The share of a photo from which an instance is an answer of its own.
SEPARATE = 0.12  # The same for a separate part of a saliency mask, as a share of that mask.
BACKDROPS = ("furniture", "appliance")  # Saliency sets leave these out when something is on them.


def separate_objects(mask: Pixels) -> list[Pixels]:
    """The two to four large parts of a mask that don't touch, or none."""
    near = ndimage.maximum_filter(mask > 64, 3)
    numbers, count = ndimage.label(near)
    shares = np.bincount(numbers.ravel(), mask.ravel(), count + 1)[1:] / max(int(mask.sum()), 1)
    large = np.flatnonzero(shares >= SEPARATE)
    if not 2 <= len(large) <= 4 or shares[large].sum() < 0.85:
        return []
    return [mask * (numbers == number + 1) for number in large]


def prominent_instances(sample: Sample) -> list[tuple[str, Pixels]]:
    """The instances, with their names, if two or three are prominent. Otherwise none."""
    decoded = ((name, mask()) for name, masks in sample.instances.items() for mask in masks)
    large = [(name, m) for name, m in decoded if np.count_nonzero(m) >= PROMINENT * m.size]
    return large if 2 <= len(large) <= 3 else []


def instances_and_unions(sample: Sample) -> list[Pixels]:
    """The union that is likeliest to be preferred, then each other answer."""
    if not (named := prominent_instances(sample)):
        return []
    singles = [mask for _, mask in named]
    front = [mask for name, mask in named if sample.searched.get(name) not in BACKDROPS] or singles
    answers = [np.maximum.reduce(front), *singles, np.maximum.reduce(singles)]
    return list({answer.tobytes(): answer for answer in answers}.values())


def paste(
    photo: Pixels, mask: Pixels, thing: Pixels, outline: Pixels, rng: np.random.Generator
) -> tuple[Pixels, list[Pixels]] | None:
    """Put one photo's object beside or just in front of another's: the picture and its masks."""
    box = Image.fromarray(outline).getbbox()
    edges = np.concatenate([outline[0], outline[-1], outline[:, 0], outline[:, -1]])
    if not box or edges.mean() > 3 or outline.shape != thing.shape[:2] or mask.mean() > 0.35 * 255:
        return None  # An object that its own photo cuts off would float.
    cutout = Image.fromarray(np.dstack([thing, outline])).crop(box)
    height, width = mask.shape
    scale = (rng.uniform(0.4, 1.2) * mask.sum() / outline.sum()) ** 0.5
    scale = min(scale, 0.9 * width / cutout.width, 0.9 * height / cutout.height)
    cutout = cutout.resize((int(scale * cutout.width) + 1, int(scale * cutout.height) + 1))
    for _ in range(20):
        layer = Image.new("RGBA", (width, height))
        x, y = rng.integers([width - cutout.width + 1, height - cutout.height + 1]).tolist()
        layer.paste(cutout, (x, y))
        added = np.asarray(layer)[..., 3]
        if np.minimum(added, mask).sum() < 0.12 * mask.sum() and added.mean() > 0.02 * 255:
            picture = Image.alpha_composite(Image.fromarray(photo).convert("RGBA"), layer)
            masks = [np.maximum(mask, added), np.minimum(mask, 255 - added), added]
            return np.asarray(picture.convert("RGB")), masks
    return None
