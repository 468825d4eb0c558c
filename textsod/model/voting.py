"""Winner-take-all, by Shin et al.'s agreement voting: among a label's masks, then across labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from psod_core.masks import overlaps

# What a region with no saliency at all counts for, beside 1 + this for a fully salient one.
SALIENCY_FLOOR = 0.25


def agreement(masks: Tensor, voters: Tensor, weights: Sequence[float]) -> list[float]:
    """Each of (A, S, S) masks' mean IoU with (B, S, S) voters, of which each has a weight."""
    shares = torch.tensor(weights) + 1e-6
    return (overlaps(masks, voters) @ (shares / shares.sum())).tolist()


def rank(labels: Sequence[str], scores: Sequence[float], prominences: Sequence[float]) -> list[int]:
    """Indices by saliency-weighted score, winner first. Ties go by name, never by position."""
    votes = [score * (SALIENCY_FLOOR + p) for score, p in zip(scores, prominences, strict=True)]
    return sorted(range(len(labels)), key=lambda index: (-votes[index], labels[index]))
