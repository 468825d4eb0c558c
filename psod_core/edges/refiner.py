"""Alpha for a rough mask: its outline at a modest size, then detail in tiles along the edge.

Each step up to the photo's resolution runs on the band around the edge alone, so its cost
follows the edge's length and not the photo's area.
"""

import copy
from math import ceil, log

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pad

from psod_core.edges.network import CELL, HALO, TILE, EdgeNet, EdgeNetwork
from psod_core.masks import FAR, resize, to_alpha
from psod_core.window import Window

STEP = 3  # The most by which one step multiplies the resolution.
NEARLY = 0.8  # The outline network takes a photo as it is, rather than shrink it by less than this.
BATCH = 128  # Tiles. Their features then stay in the CPU's cache.
FAINT, HAZE = 1e-3, 0.03
SHRED = 0.25  # If less of a mask is left, the network has failed to see its subject.
# Enlarges a tile's cells, with one more on each side, to the tile's own pixels.
_FADE = interpolate(torch.eye(TILE // CELL + 2)[None], scale_factor=CELL, mode="linear")[
    0, :, CELL:-CELL
]


class Refiner:
    """An edge network, ready to run on a device and in a number format."""

    def __init__(self, network: EdgeNetwork, device: torch.device, dtype: torch.dtype) -> None:
        self.config, self.device = network.config, device
        self._network = copy.deepcopy(network).eval().to(device, dtype)
        for weight in self._network.parameters():
            if weight.ndim == 4:
                weight.data = weight.contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def __call__(self, rgb: Tensor, logits: Tensor, free: Tensor, alpha: Tensor) -> bool:
        """Draw into a clear (H, W) `alpha`, unless little would be left of the mask.

        `rgb` is uint8 (H, W, 3). `logits` are (S, S), and `free` says where they may change.
        """
        if not (logits > 0).any():
            return False
        gate = reach(logits, self.config.reach) * free
        frame = Window.of((gate > 0) | (logits > 0)).snapped(alpha.shape)
        window = frame.pixels(alpha.shape)
        levels = [rgb[window].permute(2, 0, 1)[None]]
        height, width = levels[0].shape[2:]
        scale = self._scale(height * width, (alpha.numel() / logits.numel()) ** 0.5)
        steps = max(ceil(-log(scale, STEP)), 1)
        for step in range(1, steps + 1):
            size = [ceil(side * scale ** (step / steps)) for side in (height, width)]
            levels.append(interpolate(levels[-1], size, mode="bilinear", antialias=True))
        *finer, pixels = (level[0].permute(1, 2, 0) for level in levels)
        rough = frame.view(torch.stack([logits, gate]), pixels.shape)
        matte = outlined(self._network.outline, pixels.permute(2, 0, 1)[None] / 255, *rough)
        if (matte > 0.5).sum() <= SHRED * (rough[0] > 0).sum():
            return False
        if scale >= 1:
            alpha[window] = _snapped(resize(matte[None], (height, width))[0])
            return True
        for pixels in reversed(finer):
            canvas = alpha[window] if pixels is finer[0] else torch.zeros(pixels.shape[:2])
            matte = self._detail(pixels, matte, canvas)
        return True

    def _scale(self, area: int, native: float) -> float:
        """`native` is how many of the photo's pixels one of the rough mask's is across."""
        least, most = (zoom / native for zoom in self.config.zoom)
        scale = min(self.config.side / area**0.5, most)
        return max(least, 1 if scale >= NEARLY else scale)

    def _detail(self, rgb: Tensor, coarse: Tensor, alpha: Tensor) -> Tensor:
        """Draw into a clear `alpha` of the size of `rgb`."""
        (height, width), canvas = alpha.shape, alpha.numpy()
        counts = ceil(height / CELL), ceil(width / CELL)
        down, across = (
            round(side * (count * CELL / size - 1))
            for side, count, size in zip(coarse.shape, counts, alpha.shape, strict=True)
        )  # The last cells overhang.
        cells = resize(pad(coarse[None], (0, across, 0, down), mode="replicate"), counts)[0]
        runs = np.argwhere(np.diff((cells > 0.5).numpy(), prepend=False, append=False)) * CELL
        for top, start, _, stop in runs.reshape(-1, 4).tolist():
            canvas[top : top + CELL, start:stop] = 1
        gates = ((cells > HAZE) & (cells < 1 - HAZE)).float()
        corners = torch.max_pool2d(gates[None], TILE // CELL, ceil_mode=True)[0].nonzero() * TILE
        for batch in corners.split(BATCH) if len(corners) else ():
            guess = _enlarged_tiles(coarse, batch, alpha.shape)
            pixels = tiles(rgb, batch, TILE, HALO).to(self.device).permute(0, 3, 1, 2).contiguous()
            logits = self._network.detail(pixels / 255, 2 * guess[:, None].to(self.device) - 1)
            # The fade is within the band, so that it has ended where the tiles do.
            gate = _FADE.T @ tiles(gates, batch // CELL, TILE // CELL, 1) @ _FADE
            fine = to_alpha(trimmed(logits[:, 0].cpu(), HALO))
            fine = _snapped(trimmed(guess, HALO).lerp(fine, gate.mul_(2).sub_(1).clamp_min_(0)))
            for (top, left), tile in zip(batch.tolist(), fine.numpy(), strict=True):
                canvas[top : top + TILE, left : left + TILE] = tile[: height - top, : width - left]
        return alpha


def _enlarged_tiles(coarse: Tensor, corners: Tensor, shape: torch.Size) -> Tensor:
    """As `tiles` of `coarse` enlarged to `shape`, without enlarging the rest."""
    at = (2 * (corners[..., None] + torch.arange(-HALO, TILE + HALO)) + 1) / torch.tensor(shape)[
        :, None
    ] - 1
    grid = torch.stack(torch.broadcast_tensors(at[:, 1, None], at[:, 0, :, None]), -1)
    planes = coarse.expand(len(corners), 1, -1, -1)
    return grid_sample(planes, grid, padding_mode="border", align_corners=False)[:, 0]


def outlined(network: EdgeNet, rgb: Tensor, logits: Tensor, gate: Tensor) -> Tensor:
    """(h, w) alpha from (1, 3, h, w) pixels in [0, 1], and rough logits and a gate of that size."""
    height, width = logits.shape
    margins = (0, -width % network.stride, 0, -height % network.stride)
    both = pad(torch.cat([rgb, logits[None, None] / FAR], 1), margins, mode="replicate")
    fine = network(*both.to(network.out.weight.device).split(3, 1))[0, 0, :height, :width].cpu()
    return _snapped(to_alpha(logits).lerp_(to_alpha(fine), gate))


def reach(logits: Tensor, pixels: int) -> Tensor:
    """(S, S): 1 near the mask's edge, fading to 0 at `pixels` from it."""
    share = _mean_around((logits > 0).float(), pixels - 1)
    return _mean_around(((share > 0) & (share < 1 - FAINT)).float(), 1)


def _mean_around(plane: Tensor, radius: int) -> Tensor:
    for size, margin in (((1, 2 * radius + 1), (0, radius)), ((2 * radius + 1, 1), (radius, 0))):
        plane = avg_pool2d(plane[None, None], size, 1, margin, count_include_pad=False)[0, 0]
    return plane


def tiles(pixels: Tensor, corners: Tensor, side: int, halo: int) -> Tensor:
    """Squares of (H, W, …) at (K, 2) corners, with a halo. Past the border, pixels repeat."""
    at = corners[..., None] + torch.arange(-halo, side + halo)
    rows, columns = (at[:, axis].clamp(0, pixels.shape[axis] - 1) for axis in (0, 1))
    return pixels[rows[:, :, None], columns[:, None]]


def trimmed(squares: Tensor, margin: int) -> Tensor:
    """(K, h, w) without a margin on each side."""
    return squares[:, margin:-margin, margin:-margin]


def _snapped(alpha: Tensor) -> Tensor:
    """What is all but clear or opaque becomes so, or a haze would spread from step to step."""
    return alpha.masked_fill_(alpha < HAZE, 0).masked_fill_(alpha > 1 - HAZE, 1)
