"""The promise of `--agree`, by seeded simulation."""

import itertools

import numpy as np
import pytest

from eojev.stats import agreement

CHIPS, RISK, TRIALS = 29_584, 0.1, 600
ALLOWED = agreement.allowed_disagreements(CHIPS, 0.97)


@pytest.mark.parametrize(
    "chance_to_differ",
    [
        pytest.param(lambda score: 1 - score, id="calibrated"),
        pytest.param(lambda score: 3 * (1 - score), id="overconfident"),
        pytest.param(lambda score: 0.04 + 0 * score, id="at random"),
        pytest.param(lambda score: 0.0315 + 0 * score, id="just too often"),
        pytest.param(lambda score: 0.15 * (score > 0.99), id="on the surest"),
    ],
)
@pytest.mark.parametrize("decimals", [2, 9])
def test_the_promise_is_missed_at_most_as_often_as_it_says(chance_to_differ, decimals):
    rng = np.random.default_rng(0)
    scores = rng.beta(6, 0.35, CHIPS).round(decimals)
    differs = rng.random(CHIPS) < chance_to_differ(scores)
    size = agreement.forecast(scores, CHIPS, ALLOWED, RISK).sample
    missed = 0
    for _ in range(TRIALS):
        sample = rng.choice(CHIPS, size, replace=False)
        seen = scores[sample][differs[sample]]
        threshold = agreement.certified_threshold(seen, CHIPS, size, ALLOWED, RISK)
        if threshold is not None:
            missed += np.sum(scores[differs] >= threshold) - np.sum(seen >= threshold) > ALLOWED
    assert missed / TRIALS <= RISK + 2 * np.sqrt(RISK * (1 - RISK) / TRIALS)


@pytest.mark.parametrize(("wrong", "allowed", "size"), [(6, 2, 7), (9, 3, 6), (14, 4, 8), (3, 1, 10)])
def test_over_every_possible_sample_of_a_few_chips(wrong, allowed, size):
    scores = np.linspace(0.99, 0.5, 14)
    differs = np.arange(14) < wrong
    missed = []
    for sample in map(list, itertools.combinations(range(14), size)):
        threshold = agreement.certified_threshold(scores[sample][differs[sample]], 14, size, allowed, 0.25)
        missed.append(threshold is not None and np.delete(differs & (scores >= threshold), sample).sum() > allowed)
    assert 0 < np.mean(missed) <= 0.25


def test_a_small_sample_or_a_sure_disagreement_certifies_nothing():
    assert agreement.certified_threshold(np.array([]), CHIPS, 75, ALLOWED, RISK) is None
    assert agreement.certified_threshold(np.array([]), CHIPS, 76, ALLOWED, RISK) == 0
    assert agreement.certified_threshold(np.array([1.0]), CHIPS, 76, ALLOWED, RISK) is None


def test_a_doubtful_head_gets_a_larger_sample_and_saves_less():
    rng = np.random.default_rng(0)
    sure, doubtful = (agreement.forecast(rng.beta(a, 0.35, CHIPS), CHIPS, ALLOWED, RISK) for a in (300, 6))
    assert sure.sample < doubtful.sample < CHIPS / 10
    assert sure.calls < CHIPS / 50 < doubtful.calls
