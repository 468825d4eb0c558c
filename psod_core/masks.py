"""Masks as (…, S, S) logits: comparing them, cleaning them, and bringing them to full size."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate, pad

FAR = 12.0  # The logit of a pixel that is well away from any edge.


def overlaps(ones: Tensor, others: Tensor) -> Tensor:
    """The (A, B) IoUs of (A, S, S) and (B, S, S) masks, which are boolean or in [0, 1]."""
    ones, others = ones.flatten(1).float(), others.flatten(1).float()
    shared = ones @ others.T
    return shared / (ones.sum(1, keepdim=True) + others.sum(1) - shared).clamp_min(1e-6)


def crisp(logits: Tensor, sharpness: float) -> Tensor:
    """Give every edge of (K, S, S) logits the same width, however sure the network was of it.

    Doubt would otherwise show as a half-transparent patch, which is right for neither answer.
    """
    padded = pad(logits, (1, 1, 1, 1), mode="replicate")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    slope = (across.square() + down.square()).sqrt() / 2
    even = (sharpness * logits / slope.clamp_min(1e-4)).clamp(-FAR, FAR)
    return even.half().float()  # So that a result can be kept in fp16 without changing.


def islands(region: Tensor) -> tuple[Tensor, int]:
    """Number the connected parts of an (S, S) boolean mask from 1, and count them."""
    numbers, count = ndimage.label(region.numpy(), np.ones((3, 3)))
    return torch.from_numpy(numbers).long(), count


def grow(region: Tensor) -> Tensor:
    """An (S, S) boolean mask, with the two pixels around it that hold its soft edge."""
    return torch.from_numpy(ndimage.maximum_filter(region.numpy(), 5))


def deepest(region: NDArray[np.bool_]) -> tuple[int, int, float]:
    """The (x, y) farthest within an (H, W) region, and how many pixels within it is."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    y, x = divmod(int(depth.argmax()), depth.shape[1])
    return x, y, float(depth[y, x])


def despeckle(logits: Tensor, share: float) -> Tensor:
    """Flip the islands and holes of (S, S) logits that are both small and doubtful."""
    least = share * (logits / 2).tanh().clamp_min(0).sum().clamp_max(0.1 * logits.numel())
    for sign in (1, -1):
        numbers, count = islands(sign * logits > 0)
        evidence = torch.bincount(numbers.flatten(), logits.abs().flatten() / 2, count + 1)
        specks = evidence < least
        specks[0] = False
        logits = torch.where(specks[numbers], -logits, logits)
    return logits


def resize(masks: Tensor, shape: int | tuple[int, int]) -> Tensor:
    """(K, h, w) to (K, *shape), bilinearly, and averaging where it shrinks."""
    height, width = (shape, shape) if isinstance(shape, int) else shape
    shrinking = masks.shape[1] > height or masks.shape[2] > width
    return interpolate(masks[:, None], (height, width), mode="bilinear", antialias=shrinking)[:, 0]


def to_alpha(logits: Tensor) -> Tensor:
    """The sigmoid, with tails of exactly 0 and 1."""
    return (logits.sigmoid() - 0.05).div_(0.9).clamp_(0, 1)
