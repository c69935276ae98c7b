import numpy as np
import pytest

from eojev.stats import linear, streamed
from eojev.stats.linear import ColumnGroup, Scaling, fit_linear

GROUPS = [ColumnGroup(20, holds_probabilities=False), ColumnGroup(3, holds_probabilities=True)]


@pytest.fixture
def x():
    """Far from zero, with gaps, a constant column and an empty one."""
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(1000, 5, (400, 20)), rng.dirichlet(np.ones(3), 400)])
    x[rng.random(400) < 0.1, 4] = np.nan
    x[:, 5], x[:, 6] = 7.0, np.nan
    return x


def in_blocks(x):
    shuffled = np.random.default_rng(1).permutation(len(x))
    return lambda: ((rows, x[rows]) for rows in np.array_split(shuffled, 7))


def test_each_group_of_columns_gets_a_total_variance_of_one(x):
    scaled = Scaling.of(in_blocks(x), GROUPS).apply(x.copy())
    assert scaled.mean(0) == pytest.approx(0, abs=1e-9)
    assert scaled[:, :4].var(0) == pytest.approx(1 / 20)
    assert not scaled[:, 5:7].any()
    assert scaled[:, 20:].std(0) == pytest.approx(x[:, 20:].std(0))


@pytest.mark.parametrize("classes", [None, [1, 3], [0, 2, 3]], ids=["number", "two classes", "three classes"])
def test_a_streamed_fit_is_scikit_learns(x, classes, monkeypatch):
    values = x[:, 0] - x[:, 1] + 9 * x[:, 20] + np.random.default_rng(2).normal(0, 3, len(x))
    targets, options = values, None
    if classes:
        ranks = values.argsort().argsort()
        targets, options = np.array(classes, float)[ranks * len(classes) // len(x)], 5
    blocks = in_blocks(x)
    scaling = Scaling.of(blocks, GROUPS)
    monkeypatch.setattr(streamed, "TOLERANCE", 1e-9)
    whole = fit_linear(blocks, scaling, targets, options, 0.1)
    monkeypatch.setattr(linear, "MOST_VALUES_IN_MEMORY", 0)
    monkeypatch.setattr(linear, "solve", None)
    by_blocks = fit_linear(blocks, scaling, targets, options, 0.1)
    assert np.abs(whole.weight).max() > 1
    assert by_blocks.weight == pytest.approx(whole.weight, abs=1e-4)
    assert by_blocks.bias == pytest.approx(whole.bias, abs=1e-4)
