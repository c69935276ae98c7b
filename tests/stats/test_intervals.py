"""The coverage of intervals, by seeded simulation."""

import numpy as np
import pytest

from eojev.stats.intervals import paired_interval, share_interval
from eojev.stats.totals import class_totals, number_total
from eojev.tasks.quantity import Quantity
from tests.support.simulation import TRIALS, at_most


@pytest.mark.parametrize(
    ("skill", "labels", "uneven"), [(0.9, 200, False), (0.6, 60, False), (0.9, 1500, False), (0.8, 200, True)]
)
def test_class_totals_cover(skill, labels, uneven, record_property):
    rng = np.random.default_rng(0)
    true = rng.choice(3, 3000, p=[0.7, 0.28, 0.02])
    predicted = np.where(rng.random(3000) < skill, true, rng.integers(3, size=3000))
    weights = rng.lognormal(0, 0.8, 3000) if uneven else np.ones(3000)
    missed = np.zeros(3)
    for _ in range(TRIALS):
        audit = rng.permutation(3000) < labels
        estimates, low, high = np.array(class_totals(weights, predicted, audit, true[audit], 3, 0.95)).T
        assert 0 <= low.min() <= high.max() <= weights.sum() + 1e-6
        missed += (np.bincount(true, weights) < low) | (np.bincount(true, weights) > high)
    record_property("least coverage", float(1 - missed.max() / TRIALS))
    assert missed.max() <= at_most(0.05)
    assert estimates.sum() == pytest.approx(weights.sum())


def test_a_good_model_narrows_a_total_and_a_rare_class_stays_in_range():
    rng = np.random.default_rng(0)
    true, audit, ones = rng.integers(2, size=97_541), np.arange(97_541) < 199, np.ones(97_541)
    good, none = (class_totals(ones, each, audit, true[audit], 2, 0.95)[1] for each in (true, np.full(97_541, -1)))
    assert good.high - good.low < 0.3 * (none.high - none.low)
    rare = class_totals(ones, np.zeros(97_541, int), audit, (np.arange(199) < 2).astype(int), 2, 0.95)[1]
    assert rare == pytest.approx((980, 119, 3495), rel=0.01)


@pytest.mark.parametrize(("noise", "labels", "nonzero"), [(0.3, 40, 1), (3.0, 100, 1), (3.0, 100, 0.02)])
def test_number_totals_cover(noise, labels, nonzero, record_property):
    rng = np.random.default_rng(0)
    true = rng.gamma(0.6, 120, 4000) if nonzero == 1 else (rng.random(4000) < nonzero).astype(float)
    predicted, missed = 20 + 0.7 * true * rng.lognormal(0, noise, 4000).clip(0, 5), 0
    for _ in range(TRIALS):
        audit = rng.permutation(4000) < labels
        _, low, high = number_total(np.ones(4000), predicted, audit, true[audit], Quantity("", (0, 1, 2)), 0.95)
        missed += not 0 <= low <= true.sum() <= high
    record_property("coverage", float(1 - missed / TRIALS))
    assert missed <= at_most(0.05)


def test_the_paired_interval_covers_and_beats_two_separate_ones():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        hardness = rng.random(200)
        low, high = paired_interval(hardness < 0.8, hardness < 0.75, 0.95)
        missed += not low <= 0.05 <= high
    assert missed <= at_most(0.05)
    assert high - low < np.ptp(share_interval(160, 200, 0.95))
