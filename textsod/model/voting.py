"""Winner-take-all across labels."""

from collections.abc import Sequence

from torch import Tensor

# What a region with no saliency at all counts for, beside 1 + this for a fully salient one.
SALIENCY_FLOOR = 0.25


def prominence(logits: Tensor, saliency: Tensor) -> float:
    """The soft IoU of a label's (h, w) logits with the saliency logits: how far the two agree."""
    region, salient = logits.sigmoid(), saliency.sigmoid()
    return float(region.minimum(salient).sum() / region.maximum(salient).sum().clamp_min(1e-6))


def rank(labels: Sequence[str], scores: Sequence[float], prominences: Sequence[float]) -> list[int]:
    """Indices by saliency-weighted score, winner first. Ties go by name, never by position."""
    votes = [score * (SALIENCY_FLOOR + p) for score, p in zip(scores, prominences, strict=True)]
    return sorted(range(len(labels)), key=lambda index: (-votes[index], labels[index]))
