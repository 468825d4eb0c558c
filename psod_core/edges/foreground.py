"""The subject's own colours in partly transparent pixels, so that a cut-out has no halo.

It is Forte and Pitié's blur fusion, with the blurs done by push-pull on a small copy.
"""

from math import ceil, prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

SIDE = 300  # Of the copy, roughly.
PURITY = 20  # The power of alpha by which a pixel counts as the subject's own colour.
CHUNK = 1 << 18  # Pixels that are worked on together, and stay in the CPU's cache.


def cut_out(
    rgb: NDArray[np.uint8], mask: NDArray[np.float32], alpha: NDArray[np.uint8] | None
) -> NDArray[np.uint8]:
    """(H, W, 4). Opaque pixels keep their values, and so do those that `alpha` had unmixed."""
    height, width = mask.shape
    rgba, mixed = np.zeros((height, width, 4), np.uint8), []
    for top in range(0, height, count := ceil(CHUNK / width)):
        rows = slice(top, top + count)
        levels = (mask[rows] * 255 + 0.5).astype(np.uint8)
        if not len(columns := np.flatnonzero(levels.any(0))):
            continue
        partial = levels - np.uint8(1) < 254
        if alpha is not None:
            partial &= alpha[rows] == 255
            np.minimum(levels, alpha[rows], out=levels)
        mixed.append(top * width + np.flatnonzero(partial))
        span = slice(columns[0], columns[-1] + 1)
        rgba[rows, span, 3], shown = levels[:, span], levels[:, span] > 0
        for channel in range(3):
            np.multiply(rgb[rows, span, channel], shown, out=rgba[rows, span, channel])
    if mixed and len(places := np.concatenate(mixed)):
        _unmix(rgb, mask, rgba.reshape(-1, 4), places)
    return rgba


def _unmix(
    rgb: NDArray[np.uint8],
    mask: NDArray[np.float32],
    flat: NDArray[np.uint8],
    places: NDArray[np.intp],
) -> None:
    at = np.divmod(places, mask.shape[1])
    spans = [(int(axis.min()), int(axis.max()) + 1) for axis in at]
    step = ceil(prod(stop - start for start, stop in spans) ** 0.5 / SIDE)
    window = tuple(slice(max(start - 8 * step, 0), stop + 8 * step, step) for start, stop in spans)
    pixels, cover = torch.tensor(rgb[window]).float(), torch.tensor(mask[window])[None]
    sides, pixels = torch.stack([cover, 1 - cover]), pixels.permute(2, 0, 1)
    weights = sides ** (PURITY - 1)
    # First the background, and then the subject with what shows through it taken away.
    outside = _spread(torch.cat([pixels * sides[1], sides[1]])[None] * weights[1])
    inside = _spread(torch.cat([pixels - sides[1] * outside[0], sides[0]])[None] * weights[0])
    means = torch.cat([inside, outside])
    for start in range(0, len(places), CHUNK):
        part = slice(start, start + CHUNK)
        down, across = (
            ((torch.from_numpy(axis[part]) - span.start) / step + 0.5) * (2 / side) - 1
            for axis, span, side in zip(at, window, cover.shape[1:], strict=True)
        )
        grid = torch.stack([across, down], 1).expand(2, 1, -1, -1)
        front, back = grid_sample(means, grid, padding_mode="border", align_corners=False)[:, :, 0]
        seen = torch.from_numpy(flat.take(places[part], 0)).float().T
        share = seen[3] / 255
        colours = front + share * (seen[:3] - back.lerp(front, share))
        flat[places[part], :3] = colours.round_().clamp_(0, 255).byte().T.numpy()


def _spread(sums: Tensor) -> Tensor:
    """(B, 4, h, w) weighted colours with their weights, to the nearest mean colours everywhere."""
    if max(sums.shape[2:]) == 1:
        return sums[:, :3] / sums[:, 3:].clamp_min(1e-30)
    wider = _spread(2 * avg_pool2d(sums, 2, ceil_mode=True))
    wider = interpolate(wider, sums.shape[2:], mode="bilinear")
    return sums[:, :3].add(wider, alpha=0.1) / (sums[:, 3:] + 0.1)


def behind(rgb: NDArray[np.uint8], mask: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The photo with its subject painted over in the colours around it."""
    weights = (1 - torch.tensor(mask)[..., None]) ** PURITY + 1e-9
    sums = torch.cat([weights * torch.tensor(rgb), weights], -1).permute(2, 0, 1)[None]
    return _spread(sums)[0].permute(1, 2, 0).round().byte().numpy()
