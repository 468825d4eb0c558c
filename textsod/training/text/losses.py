"""What one step of training minimises."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, softplus

from psod_core.layers import to_grid
from psod_core.losses import mask_loss
from textsod.model.network import TextHead
from textsod.model.pixels import Pixels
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
    answer = head.answer(head.common_space.place(batch.aligned, pixels), guide, batch.text)
    logits = torch.cat([guide.saliency, answer.logits], 1).float()
    targets = avg_pool2d(batch.masks, SCALE)
    coarse = mask_loss(logits, targets)
    return {
        "map": _mean(coarse[:, 1:], batch.known[:, 1:]),
        "absent": _mean(softplus(answer.logits).mean((2, 3)), batch.absent),
        "presence": binary_cross_entropy_with_logits(answer.presence, (~batch.absent).float()),
        "saliency": _mean(coarse[:, 0], batch.known[:, 0]),
        "edges": _edge_loss(head, batch, to_grid(guide.tokens), logits, targets),
        "pixels": _pixel_loss(pixels, batch, names),
        # Staying near the pretrained read-out keeps the words that training never sees.
        "drift": pixels.drift(),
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
    slots = torch.multinomial(odds, 1)[:, 0].tolist()
    crops = []
    for row, slot in enumerate(slots):
        edge = targets[row, slot] * (1 - targets[row, slot]) + 1e-6
        centre = divmod(int(torch.multinomial(edge.flatten(), 1)), side)
        top, left = (min(max(at - crop // 2, 0), side - crop) for at in centre)
        parts = guide[row], batch.rgb[row], logits[row, slot, None], batch.masks[row, slot]
        scales = [part.shape[-1] // side for part in parts]
        crops.append(
            [
                part.narrow(-2, k * top, k * crop).narrow(-1, k * left, k * crop)
                for part, k in zip(parts, scales, strict=True)
            ]
        )
    guide, rgb, coarse, truth = map(torch.stack, zip(*crops, strict=True))
    fine = head.sfe(coarse, head.sfe.guidance(guide, rgb))[:, 0]
    return _mean(mask_loss(fine.float(), truth), batch.known.any(1) & batch.sharp)
