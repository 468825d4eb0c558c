"""SFE, the salient feature extractor: depthwise upsampling, in which labels never meet."""

from math import isqrt
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, pad, pixel_shuffle

SCALE = 8  # Output pixels along one patch of the saliency encoder: three doublings.
HIDDEN = 8


def guide_size(patches: int) -> int:
    """The side of the photo that SFE reads, and of the maps that it returns."""
    return SCALE * isqrt(patches)


class Guidance(NamedTuple):
    """What one doubling needs to know about the photo. It is the same for every label."""

    kernels: Tensor  # (B, k², h, w), summing to 1 at each pixel
    context: Tensor  # (B, HIDDEN, h, w)


def _neighbours(maps: Tensor, size: int) -> Tensor:
    """(B, C, h, w) as a (B, C, size, size, h, w) view of each pixel's neighbours."""
    padded = pad(maps.contiguous(), [size // 2] * 4, mode="replicate")
    return padded.unfold(2, maps.shape[2], 1).unfold(3, maps.shape[3], 1)


class Doubling(nn.Module):
    """Doubles each map, and moves its edge to where neighbouring pixels stop looking alike."""

    def __init__(self, width: int, kernel: int, keys: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.parts = [keys, kernel * kernel, HIDDEN]
        self.describe = nn.Conv2d(width, sum(self.parts), 1)
        self.hidden = nn.Conv2d(2, HIDDEN, 3, padding=1, padding_mode="replicate")
        self.correct = nn.Conv2d(HIDDEN, 1, 1)
        nn.init.zeros_(self.correct.weight)

    def guidance(self, features: Tensor) -> Guidance:
        """Predict each pixel's kernel from (B, width, h, w) features of the photo."""
        keys, prior, context = self.describe(features).contiguous().split(self.parts, 1)
        # Less four times the squared distance to each neighbour, but for the term they share.
        lengths = _neighbours(keys.square().sum(1, keepdim=True), self.kernel)[:, 0]
        fits = prior.unflatten(1, (self.kernel, -1)).sub(lengths, alpha=4)
        for own, others in zip(
            keys.unbind(1), _neighbours(keys, self.kernel).unbind(1), strict=True
        ):
            fits = fits.addcmul_(own[:, None, None], others, value=8)
        return Guidance(fits.flatten(1, 2).softmax(1), context)

    def forward(self, logits: Tensor, guidance: Guidance) -> Tensor:
        smooth = interpolate(logits, scale_factor=2, mode="bilinear")
        snapped = (guidance.kernels[:, None] * _neighbours(smooth, self.kernel).flatten(2, 3)).sum(
            2
        )
        both = torch.stack([smooth, snapped], 2).flatten(0, 1)  # Labels join the batch.
        hidden = self.hidden((both / 3).tanh()).unflatten(0, logits.shape[:2])
        correction: Tensor = self.correct(gelu(hidden + guidance.context[:, None]).flatten(0, 1))
        return snapped + 4 * correction.view_as(snapped)


class SFE(nn.Module):
    """(B, labels, h, w) logits to (B, labels, 8h, 8w). The sigmoid comes at full size."""

    def __init__(self, guide_width: int) -> None:
        super().__init__()
        self.colour8 = nn.Conv2d(3, 8, 3, padding=1)
        self.colour4 = nn.Conv2d(8, 16, 4, stride=2, padding=1)
        self.colour2 = nn.Conv2d(16, 32, 4, stride=2, padding=1)
        self.spread = nn.ModuleList(
            nn.Conv2d(above, 4 * width, 1)
            for above, width in ((guide_width, 32), (32, 16), (16, 8))
        )
        self.fuse = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in (32, 16, 8))
        self.steps = nn.ModuleList([Doubling(32, 5, 8), Doubling(16, 5, 4), Doubling(8, 3, 3)])

    def guidance(self, guide: Tensor, rgb: Tensor) -> list[Guidance]:
        """Once per photo, from the (B, C, h, w) guide and (B, 3, 8h, 8w) pixels in [0, 1]."""
        fine = gelu(self.colour8((4 * rgb - 2).contiguous(memory_format=torch.channels_last)))
        middle = gelu(self.colour4(fine))
        colours = (gelu(self.colour2(middle)), middle, fine)
        guidance = []
        for colour, spread, fuse, step in zip(
            colours, self.spread, self.fuse, self.steps, strict=True
        ):
            assert isinstance(step, Doubling)
            guide = colour + pixel_shuffle(spread(guide), 2)
            guide = guide + gelu(fuse(guide))
            guidance.append(step.guidance(guide))
        return guidance

    def forward(self, logits: Tensor, guidance: list[Guidance]) -> Tensor:
        for step, level in zip(self.steps, guidance, strict=True):
            logits = step(logits, level)
        return logits
