"""What one step of training minimises."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, softplus

from psod_core.layers import to_grid
from psod_core.losses import mask_loss
from textsod.model.network import TextHead
from textsod.model.pixels import Pixels
from textsod.model.reader import Answer
from textsod.model.sfe import SCALE
from textsod.training.text.sampler import Batch

WEIGHTS = {
    "map": 1.0,
    "absent": 0.2,
    "presence": 0.5,
    "saliency": 0.5,
    "edges": 1.0,
    "pixels": 0.15,
    "drift": 1.0,
}
PIXEL_TEMPERATURE = 60.0
CROP = 10  # SFE is local, so it learns from a crop of this many patches a side, around an edge.


def losses(head: TextHead, batch: Batch, names: Tensor) -> dict[str, Tensor]:
    """Each term of `WEIGHTS`. `names` holds the (C, D) embeddings of the vocabulary."""
    guide = head.guide(batch.guide)
    pixels = head.dpt(batch.aligned, guide.tokens)
    opinions = head.opinions(head.common_space.place(batch.aligned, pixels), guide, batch.text)
    targets = avg_pool2d(batch.masks, SCALE)
    general, expert = (_reader_losses(answer, batch, targets[:, 1:]) for answer in opinions)
    logits = torch.cat([guide.saliency, opinions[1].logits], 1).float()
    return {
        **{name: general[name] + expert[name] for name in expert},
        "saliency": _mean(mask_loss(logits[:, 0], targets[:, 0]), batch.known[:, 0]),
        "edges": _edge_loss(head, batch, to_grid(guide.tokens), logits, targets),
        "pixels": _pixel_loss(pixels, batch, names),
        # Staying near the pretrained read-out keeps the ways of saying a name that training lacks.
        "drift": pixels.drift(),
    }


def _reader_losses(answer: Answer, batch: Batch, targets: Tensor) -> dict[str, Tensor]:
    return {
        "map": _mean(mask_loss(answer.logits.float(), targets), batch.known[:, 1:]),
        "absent": _mean(softplus(answer.logits).mean((2, 3)), batch.absent),
        "presence": binary_cross_entropy_with_logits(answer.presence, (~batch.absent).float()),
    }


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum() / where.sum().clamp_min(1)


def _pixel_loss(pixels: Pixels, batch: Batch, names: Tensor) -> Tensor:
    """At each point, every name that is true of it should beat all those that are false."""
    logits = PIXEL_TEMPERATURE * (pixels.at(batch.points) @ names.T).float()
    rivals = logits.masked_fill(~batch.point_is_not, -1e4).logsumexp(-1, keepdim=True)
    return _mean(softplus(rivals - logits), batch.point_is)


def _edge_loss(
    head: TextHead, batch: Batch, guide: Tensor, logits: Tensor, targets: Tensor
) -> Tensor:
    side = logits.shape[-1]
    crop = min(CROP, side)
    # Saliency masks are drawn with more care than most, so a photo that has one mostly uses it.
    odds = batch.known + 1e-6
    odds[:, 0] *= 3
    chosen = torch.arange(len(odds), device=odds.device), torch.multinomial(odds, 1)[:, 0]
    edge = (targets[chosen] * (1 - targets[chosen]) + 1e-6).flatten(1)
    centres = torch.multinomial(edge, 1)
    corners = (torch.stack([centres // side, centres % side]) - crop // 2).clamp(0, side - crop)

    def cropped(grids: Tensor) -> Tensor:
        scale = grids.shape[-1] // side
        rows, columns = scale * corners + torch.arange(scale * crop, device=grids.device)
        grids = grids.take_along_dim(rows[:, None, :, None], 2)
        return grids.take_along_dim(columns[:, None, None], 3)

    coarse, truth = (cropped(grids[chosen][:, None]) for grids in (logits, batch.masks))
    fine = head.sfe(coarse, head.sfe.guidance(cropped(guide), cropped(batch.rgb)))
    return _mean(mask_loss(fine.float(), truth)[:, 0], batch.known.any(1) & batch.sharp)
