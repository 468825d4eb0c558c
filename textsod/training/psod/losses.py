"""What one joint step minimises: the masks' loss through matched tokens, and MQP's."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from psod_core.backbone import View
from psod_core.decoder import Canvas, double
from psod_core.losses import level_quality, mask_loss, match, pair_losses
from psod_core.masks import crisp, overlaps, to_alpha
from psod_core.network import PSODNetwork
from psod_core.prompts import Prompt
from textsod.training.psod.asks import Ask, asks
from textsod.training.psod.items import Loaded
from textsod.training.recipe import Joint

QUALITY, CONTRAST = 2.0, 4.0  # The weights of MQP's error, and of its error between two masks.
OMISSION = level_quality(3)  # What a clean mask of something else than the preferred one earns.
HOMES = torch.tensor([[0.0, 0.5], [1.0, 0.5], [0.5, 0.0], [0.5, 1.0]])


class Rated(NamedTuple):
    """Masks of one photo, with the qualities that MQP should give them."""

    photo: int
    masks: Tensor
    qualities: Tensor


def joint_loss(
    network: PSODNetwork,
    photos: Sequence[Loaded],
    rng: random.Random,
    options: Joint,
    leaning: float,
    fast: torch.autocast,
) -> Tensor:
    """`leaning` is how far tokens are still drawn to their own side of the photo."""
    device = network.decoder.outputs.device
    rgb, layers = (torch.stack([getattr(p, part) for p in photos]) for part in View._fields)
    with fast:
        memory = network.backbone.remember(View(rgb.to(device) / 255, layers.to(device)))
    loss = torch.zeros((), device=device, requires_grad=True)
    given, own = [], []
    for index, photo in enumerate(photos):
        chosen = rng.sample(photo.sample.rated, min(options.rated, len(photo.sample.rated)))
        masks = photo.read([mask for mask, _ in chosen]).to(device)
        given.append(Rated(index, masks, masks.new_tensor([level_quality(n) for _, n in chosen])))

    if asked := [(i, a) for i, p in enumerate(photos) for a in asks(p, rng, options.prompts)]:
        drawn = torch.stack(
            [(a.prompt or Prompt()).draw(network.config.size // 8) for _, a in asked]
        )
        with fast:
            rows = torch.tensor([index for index, _ in asked], device=device)
            canvas = Canvas(*(part.index_select(0, rows) for part in network.canvas(memory)))
            logits = network.decoder(canvas, drawn.to(device)).float()
        for (index, ask), masks, kernels in zip(asked, logits, canvas.kernels.float(), strict=True):
            ask = Ask(ask.prompt, ask.truths.to(device))
            loss = loss + _masks_loss(masks, kernels[None], ask, options, leaning) / len(asked)
            if options.grade_own and (not ask.prompt or rng.random() < 0.3):
                own.append(Rated(index, *_graded(network, masks, kernels[None], ask, rng)))

    if rated := [group for group in own + given if len(group.masks)]:
        whose = torch.tensor([group.photo for group in rated for _ in group.masks])
        with fast:
            guesses = network.quality(memory, whose, torch.cat([group.masks for group in rated]))
        errors = guesses - torch.cat([group.qualities for group in rated])
        loss = loss + QUALITY * errors.square().mean()
        # Choosing a candidate hangs on the difference between two scores, not on their level.
        for error in errors.split([len(group.masks) for group in rated])[: len(own)]:
            loss = loss + CONTRAST * error.var(correction=0) / len(own)
    return loss


def _masks_loss(
    logits: Tensor, kernels: Tensor, ask: Ask, options: Joint, leaning: float
) -> Tensor:
    truths = avg_pool2d(ask.truths, 2)
    losses = pair_losses(logits, truths)  # (tokens, truths)
    costs = losses.detach() + leaning * _distances(truths, len(logits))
    if ask.prompt:
        costs[0, 0] -= 100
    tokens = match(costs)
    weights = torch.zeros_like(losses)
    weights[range(len(losses)), 0 if ask.prompt else losses.argmin(1)] = options.idle
    weights[tokens] = 0
    weights[tokens[1:], range(1, len(tokens))] = options.alternative
    first = double(logits[None, tokens[:1]], kernels)[0, 0]
    return mask_loss(first, ask.truths[0]) + (weights * losses).sum()


def _distances(truths: Tensor, tokens: int) -> Tensor:
    """(tokens, J): token 0 is at home with the first truth, and each other one at a side."""
    at = torch.linspace(0, 1, truths.shape[-1], device=truths.device)
    centres = torch.stack([truths.sum(1) @ at, truths.sum(2) @ at], 1)
    centres = centres / truths.sum((1, 2)).clamp_min(1)[:, None]
    distances = torch.cdist(HOMES.to(centres)[(torch.arange(tokens) - 1) % len(HOMES)], centres)
    distances[0], distances[:, 0] = 1, 1
    distances[0, 0] = 0
    return distances


@torch.no_grad()
def _graded(
    network: PSODNetwork, logits: Tensor, kernels: Tensor, ask: Ask, rng: random.Random
) -> tuple[Tensor, Tensor]:
    """Some of the network's own masks, as MQP will meet them, graded by the nearest truth."""
    tokens = [rng.randrange(len(logits))]
    if not ask.prompt:
        unlike = 1.01 - overlaps(logits[tokens] > 0, logits > 0)[0]
        tokens += rng.choices(
            range(len(logits)), (unlike * (logits.amax((1, 2)) > 0) + 1e-6).tolist()
        )
    sharpness = network.config.selection.sharpness
    masks = to_alpha(crisp(double(logits[None, tokens], kernels)[0], sharpness))
    grades = ((overlaps(masks > 0.5, ask.truths > 0.5) - 0.3) / 0.67).clamp(0, 1)
    if ask.prompt:  # It may or may not be what is salient.
        return masks, (1 + OMISSION) / 2 * grades.amax(1)
    grades[:, 1:] *= OMISSION
    return masks, grades.amax(1)
