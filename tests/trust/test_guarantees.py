"""The promises, by seeded simulation."""

import numpy as np
import pytest

from eojev.stats.threshold import certify
from eojev.trust.rules import conformal_rule, threshold_rule
from tests.support.simulation import TRIALS, at_most


def scored(kind, rng, count):
    """Probabilities of three options, and each row's chance that the top one is right."""
    right = rng.beta(4, 1, count)
    if kind == "just past the target":
        right = np.full(count, 0.897)
    sureness = {"overconfident": right**0.2, "tied": right.round(1), "just past the target": rng.random(count)}.get(
        kind, right
    )
    top, split = 0.5 + sureness.clip(0.002, 0.998) / 2, 0.5 if kind == "tied" else rng.uniform(0.3, 0.7, count)
    return np.column_stack([top, (1 - top) * split, (1 - top) * (1 - split)]), right


@pytest.mark.parametrize("kind", ["calibrated", "overconfident", "tied", "just past the target"])
def test_the_certified_error_is_exceeded_in_at_most_a_tenth_of_trials(kind, record_property):
    rng = np.random.default_rng(0)
    probabilities, right = scored(kind, rng, 20_000)
    exceeded = certified = 0
    for _ in range(TRIALS):
        sample = rng.integers(len(right), size=rng.choice([80, 300, 1000]))
        truth = np.where(rng.random(len(sample)) < right[sample], 0.0, rng.integers(1, 3, len(sample)))
        rule = threshold_rule(probabilities[sample], np.ones(len(sample), bool), truth, 0.1, 0.9)
        accepted = rule.accepts(probabilities)
        certified += rule.certified
        exceeded += accepted.any() and 1 - right[accepted].mean() > 0.1
    record_property("exceeded", float(exceeded / TRIALS))
    assert exceeded <= at_most(0.1)
    assert certified > TRIALS / 3 or kind == "just past the target"


def test_a_thousand_labels_keep_most_of_the_best_coverage(record_property):
    rng = np.random.default_rng(0)
    population = np.sort(rng.beta(4, 1, 20_000))[::-1]
    best = np.mean(np.cumsum(1 - population) / np.arange(1, len(population) + 1) <= 0.1)

    def spread(scores):  # over enough options that each score is the top one
        return np.column_stack([scores, *[(1 - scores) / 9] * 9])

    coverages = []
    for _ in range(TRIALS):
        scores = rng.beta(4, 1, 1000)
        truth = np.where(rng.random(1000) < scores, 0.0, 1.0)
        rule = threshold_rule(spread(scores), np.ones(1000, bool), truth, 0.1, 0.9)
        coverages.append(rule.accepts(spread(population[::20])).mean())
    record_property("share of the best", float(np.mean(coverages) / best))
    assert np.mean(coverages) >= 0.7 * best


@pytest.mark.parametrize(("max_error", "labels"), [(0.1, 22), (0.05, 45), (0.01, 230)])
def test_the_fewest_labels_that_certify(max_error, labels):
    scores = np.linspace(0.9, 1, labels)
    assert certify(scores, np.zeros(labels, bool), scores, max_error, 0.9).accepted == labels
    rule = threshold_rule(np.column_stack([scores, 1 - scores])[:12], np.ones(12, bool), np.zeros(12), max_error, 0.9)
    assert not rule.certified
    assert not rule.accepts(np.array([[1.0, 0.0]]))
    assert labels <= 12 + rule.more_labels <= 1.3 * labels


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    sharpened = np.exp(3 * logits) / np.exp(3 * logits).sum(1, keepdims=True)
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1).astype(float)
    assert threshold_rule(sharpened, np.ones(5000, bool), truth, 0.1, 0.9).temperature == pytest.approx(3, rel=0.12)


def test_conformal_intervals_cover_and_need_nine_labels():
    rng = np.random.default_rng(0)
    margins = [
        conformal_rule(np.full(39, -0.2), np.full(39, 0.2), rng.normal(size=39), 0.1).margin for _ in range(TRIALS)
    ]
    assert np.mean(np.abs(rng.normal(size=(1000, 1))) <= 0.2 + np.array(margins)) == pytest.approx(0.9, abs=0.02)
    assert conformal_rule(np.zeros(5), np.ones(5), np.ones(5), 0.1).more_labels == 4
