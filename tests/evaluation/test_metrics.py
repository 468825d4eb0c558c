from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from textsod.evaluation.metrics import average, measure
from textsod.evaluation.pluralistic import Matches, figures
from textsod.evaluation.text import click

KINDS = ["soft", "binary", "faint", "empty", "full"]


def draw(kind, rng, shape):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 3)
    soft = 1 / (1 + np.exp(-4 * field / field.std()))
    masks = {"soft": soft, "binary": soft > 0.5, "faint": 0.2 + soft / 3, "empty": 0 * soft}
    return (255 * masks.get(kind, 1 + 0 * soft)).astype(np.uint8)


def pairs():
    rng = np.random.RandomState(0)  # Unlike a Generator's, its numbers are the same in any NumPy.
    for kinds in product(KINDS, KINDS):
        shape = rng.randint(20, 60, 2)
        yield [draw(kind, rng, shape) for kind in kinds]


def test_every_metric_agrees_with_pysodmetrics():
    """Its answers are recorded, since installing it would hold NumPy and scikit-image back."""
    each = [measure(guess, truth > 128) for guess, truth in pairs()]
    ours = [
        np.hstack([*row[:5], *([*curve[::51], curve.mean()] for curve in row[5:])])
        for row in [*each, average(each)]
    ]
    theirs = np.loadtxt(Path(__file__).with_name("pysodmetrics.csv"), delimiter=",")
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_ap_takes_each_masks_best_truth_and_ar_each_truths_best_mask():
    photo = Matches(np.array([[0.9, 0.5], [0.2, 0.7], [0.1, 0.2]]), np.array([0.9, 0.5, 0.1]))
    assert figures([photo], 0.3) == pytest.approx({"AP": 0.8, "AR": 0.8, "F1": 0.8, "masks": 2})
    assert figures([photo], 0)["AP"] == pytest.approx(0.6)
    alone = figures([photo], np.inf)
    assert (alone["AP"], alone["AR"], alone["F1"]) == pytest.approx((0.9, 0.7, 0.7875))


def test_the_click_is_at_the_centre_of_the_largest_error():
    mask, truth = np.zeros((2, 30, 30), bool)
    mask[:5, :5], truth[10:21, 14:25] = True, True
    assert click(mask, truth) == [(19, 15, True)]
    assert click(truth, mask) == [(19, 15, False)]
    assert click(truth, truth) == []
