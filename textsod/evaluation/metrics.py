"""The saliency metrics, as PySODMetrics computes them. Its version pins rule out depending on it.

F: Achanta et al. 2009. Weighted F: Margolin et al. 2014. S: Fan et al. 2017. E: Fan et al. 2018.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

BETA_SQUARED, TINY = 0.3, float(np.spacing(1))
Region = NDArray[np.bool_]
Floats = NDArray[np.float64]


class Measures(NamedTuple):
    """One photo's figures, or their means. A curve has 256 thresholds, from the highest down."""

    s: float
    mae: float
    weighted_f: float
    adaptive_f: float
    adaptive_e: float
    f: Floats
    e: Floats
    precision: Floats
    recall: Floats

    def figures(self) -> dict[str, float]:
        """Max F and max E are the maxima of the averaged curves."""
        figures = {
            "S": self.s,
            "MAE": self.mae,
            "max F": self.f.max(),
            "mean F": self.f.mean(),
            "adaptive F": self.adaptive_f,
            "weighted F": self.weighted_f,
            "max E": self.e.max(),
            "mean E": self.e.mean(),
            "adaptive E": self.adaptive_e,
        }
        return {name: float(value) for name, value in figures.items()}


def average(measures: Sequence[Measures]) -> Measures:
    """Field by field."""
    return Measures._make(np.mean(column, 0) for column in zip(*measures, strict=True))


def iou(one: Region, other: Region) -> float:
    """Intersection over union. Two empty masks agree."""
    union = np.count_nonzero(one | other)
    return float(np.count_nonzero(one & other) / union) if union else 1.0


def stretch(prediction: NDArray[np.uint8]) -> Floats:
    """The toolboxes rescale a prediction by its own range, unless it is constant."""
    guess = prediction / 255
    low, high = guess.min(), guess.max()
    return np.asarray((guess - low) / (high - low) if high > low else guess)


def measure(prediction: NDArray[np.uint8], truth: Region) -> Measures:
    """Every figure for one (H, W) prediction."""
    guess = stretch(prediction)
    chosen = guess >= min(2 * guess.mean(), 1)
    adaptive = [[np.count_nonzero(chosen & truth)], [np.count_nonzero(chosen)]]
    hits, claims = np.hstack([_counts(guess, truth), adaptive])  # The adaptive threshold is last.
    f, precision, recall = _f_measure(hits, claims, truth)
    e = _e_measure(hits, claims, truth)
    error = np.abs(guess - truth)
    curves = (curve[:-1] for curve in (f, e, precision, recall))
    return Measures(
        s_measure(guess, truth), error.mean(), _weighted_f(error, truth), f[-1], e[-1], *curves
    )


def mean_f(guess: Floats, truth: Region) -> float:
    """The mean of the F curve."""
    return float(_f_measure(*_counts(guess, truth), truth)[0].mean())


def _counts(guess: Floats, truth: Region) -> tuple[Floats, Floats]:
    """At each threshold: the true pixels that reach it, and all that do."""
    levels = (255 * guess).astype(np.uint8)
    hits, claims = (np.bincount(part, minlength=256) for part in (levels[truth], levels.ravel()))
    return hits[::-1].cumsum(dtype=float), claims[::-1].cumsum(dtype=float)


def _f_measure(hits: Floats, claims: Floats, truth: Region) -> tuple[Floats, Floats, Floats]:
    precision, recall = hits / claims.clip(1), hits / max(int(np.count_nonzero(truth)), 1)
    f = (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall + TINY)
    return f, precision, recall


def _e_measure(hits: Floats, claims: Floats, truth: Region) -> Floats:
    size, true = truth.size, np.count_nonzero(truth)
    if true in (0, size):
        return np.asarray((claims if true else size - claims) / (size - 1 + TINY))
    # Two binary masks have four kinds of pixel, and all of a kind are aligned alike.
    counts = np.stack([hits, claims - hits, true - hits, size - claims - true + hits])
    ours = np.array([[1], [1], [0], [0]]) - claims / size
    theirs = np.array([[1], [0], [1], [0]]) - true / size
    alignment = 2 * ours * theirs / (ours**2 + theirs**2 + TINY)
    return np.asarray((counts * (alignment + 1) ** 2 / 4).sum(0) / (size - 1 + TINY))


def s_measure(guess: Floats, truth: Region) -> float:
    """The mean of an object term and a region term, for a prediction in [0, 1]."""
    if (share := truth.mean()) in (0, 1):
        return float(guess.mean() if share else 1 - guess.mean())
    objects = share * _evenness(guess[truth]) + (1 - share) * _evenness(1 - guess[~truth])
    y, x = (round(float(at.mean())) + 1 for at in truth.nonzero())
    quarters = [np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]]
    regions = sum(
        truth[part].size * _ssim(guess[part], truth[part]) for part in quarters if truth[part].size
    )
    return float(max(0, objects + regions / truth.size) / 2)


def _evenness(values: Floats) -> float:
    mean, spread = values.mean(), values.std(ddof=1) if values.size > 1 else 0
    return float(2 * mean / (mean**2 + 1 + spread + TINY))


def _ssim(guess: Floats, truth: Region) -> float:
    a, b = guess.mean(), truth.mean()
    ours, theirs, count = (guess - a).ravel(), (truth - b).ravel(), guess.size - 1 + TINY
    above = 4 * a * b * (ours * theirs).sum() / count
    below = (a**2 + b**2) * (ours**2 + theirs**2).sum() / count
    return float(above / (below + TINY) if above else below == 0)


def _weighted_f(error: Floats, truth: Region) -> float:
    if not truth.any():
        return 0
    distance, nearest = ndimage.distance_transform_edt(~truth, return_indices=True)
    blurred = ndimage.gaussian_filter(error[tuple(nearest)], 5, mode="constant", radius=3)
    missed = np.minimum(error, blurred)[truth]
    false = (error * (2 - 0.5 ** (distance / 5)))[~truth].sum()
    hits, recall = missed.size - missed.sum(), 1 - missed.mean()
    precision = hits / (hits + false + TINY)
    return float(2 * precision * recall / (precision + recall + TINY))
