"""The paper's losses."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

ENTROPY = 2.5


def mask_loss(logits: Tensor, target: Tensor) -> Tensor:
    """2.5 × cross-entropy + Dice, over the last two axes."""
    entropy = binary_cross_entropy_with_logits(logits, target, reduction="none").mean((-2, -1))
    guess = logits.sigmoid()
    overlap, total = (guess * target).sum((-2, -1)), (guess + target).sum((-2, -1))
    return ENTROPY * entropy + _dice(overlap, total)


def _dice(overlap: Tensor, total: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (total + 1)


def pair_losses(logits: Tensor, truths: Tensor) -> Tensor:
    """`mask_loss` of each of (K, h, w) logits with each of (J, h, w) true masks, as (K, J)."""
    logits, truths = logits.flatten(1), truths.flatten(1)
    entropy = softplus(logits).mean(1, keepdim=True) - logits @ truths.T / logits.shape[1]
    guess = logits.sigmoid()
    return ENTROPY * entropy + _dice(guess @ truths.T, guess.sum(1, keepdim=True) + truths.sum(1))


def match(losses: Tensor) -> Tensor:
    """For each true mask, the token that fits it best. While there are enough, no two share one."""
    tokens = losses.argmin(0)
    truths, chosen = linear_sum_assignment(losses.detach().nan_to_num().T.cpu().numpy())
    tokens[truths] = torch.as_tensor(chosen, device=tokens.device)
    return tokens


def level_quality(level: float) -> float:
    """MQP's target: levels 1 to 4 become 0, .33, .67 and 1."""
    return round((level - 1) / 3, 2)
