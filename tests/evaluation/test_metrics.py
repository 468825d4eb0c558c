import numpy as np
import py_sod_metrics as reference
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage

from textsod.evaluation.metrics import average, measure
from textsod.evaluation.pluralistic import Matches, figures
from textsod.evaluation.text import click

KINDS = st.sampled_from(["soft", "binary", "faint", "empty", "full"])


def draw(kind, rng, shape):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 3)
    soft = 1 / (1 + np.exp(-4 * field / field.std()))
    masks = {"soft": soft, "binary": soft > 0.5, "faint": 0.2 + soft / 3, "empty": 0 * soft}
    return (255 * masks.get(kind, 1 + 0 * soft)).astype(np.uint8)


@pytest.mark.filterwarnings("ignore:This class will be removed")
@given(pairs=st.lists(st.tuples(KINDS, KINDS), min_size=1, max_size=3), seed=st.integers(0, 99))
@example(pairs=[("empty", "empty"), ("full", "full")], seed=0)
@example(pairs=[("empty", "full"), ("full", "empty"), ("soft", "empty"), ("soft", "full")], seed=0)
def test_every_metric_agrees_with_pysodmetrics(pairs, seed):
    rng, ours, theirs = np.random.default_rng(seed), [], {}
    names = ("Smeasure", "MAE", "Fmeasure", "Emeasure", "WeightedFmeasure")
    meters = [getattr(reference, name)() for name in names]
    for kinds in pairs:
        shape = rng.integers(20, 60, 2)
        guess, truth = (draw(kind, rng, shape) for kind in kinds)
        ours.append(measure(guess, truth > 128))
        for meter in meters:
            meter.step(guess, truth)
    for meter in meters:
        theirs |= meter.get_results()
    f, e, pr = theirs["fm"], theirs["em"], theirs["pr"]
    expected = [theirs["sm"], theirs["mae"], theirs["wfm"], f["adp"], e["adp"]]
    for got, wanted in zip(
        average(ours), [*expected, f["curve"], e["curve"], pr["p"], pr["r"]], strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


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
