"""The promises, by seeded simulation."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from eojev.stats.betting import BETS, evidence, stakes_of_starts
from eojev.stats.threshold import Tally, certify, least_certifiable_error, more_labels_needed
from eojev.trust.rules import conformal_rule
from tests.support.simulation import TRIALS

CHIPS = 4_000
LOOKS = range(50, 801, 50)
AUDITS = 150


def population(kind, rng):
    """Each chip's score, its answer, and whether that is wrong."""
    scores, answers = rng.beta(6, 1, CHIPS), rng.integers(4, size=CHIPS)
    is_wrong = rng.random(CHIPS) > scores
    if kind == "tied":
        scores = scores.round(1)
    if kind == "just past the target":  # at every threshold
        scores, is_wrong = np.linspace(1, 0.5, CHIPS), np.diff(np.ceil(0.102 * np.arange(CHIPS + 1))) > 0
    if kind == "a cliff":  # All the stake reaches the first bad threshold, which is barely bad.
        scores, is_wrong = np.linspace(1, 0.5, CHIPS), np.arange(CHIPS) >= 0.898 * CHIPS
    if kind == "a bad class":  # Without it, the rest is just past the target.
        scores, is_wrong = np.ones(CHIPS), np.where(answers == 3, rng.random(CHIPS) < 0.7, False)
        is_wrong[np.flatnonzero(answers != 3)[: int(0.102 * np.sum(answers != 3))]] = True
    return scores, answers, is_wrong


def true_error(certificate, scores, answers, is_wrong):
    return is_wrong[(scores >= certificate.threshold) & ~np.isin(answers, certificate.ruled_out)].mean()


@pytest.mark.parametrize("kind", ["calibrated", "tied", "just past the target", "a cliff", "a bad class"])
def test_an_audit_that_is_calibrated_after_every_50_labels_seldom_misses_at_any_look(kind, record_property):
    rng = np.random.default_rng(0)
    chips = scores, answers, is_wrong = population(kind, rng)
    missed = certified = 0
    for _ in range(AUDITS):
        order = rng.permutation(CHIPS)
        tallies = [Tally.of(scores, answers, order[:size], is_wrong[order[:size]]) for size in LOOKS]
        found = list(filter(None, (certify(tally, 0.1, 0.9) for tally in tallies)))
        certified += bool(found)
        missed += any(true_error(each, *chips) > 0.1 for each in found)
    record_property("missed", missed / AUDITS)
    assert missed <= 0.1 * AUDITS
    assert certified > 0.8 * AUDITS or kind in ("just past the target", "a bad class")


def test_500_labels_keep_most_of_the_best_coverage():
    rng = np.random.default_rng(0)
    scores, answers, is_wrong = population("calibrated", rng)
    best = np.flatnonzero(np.cumsum(is_wrong[np.argsort(-scores)]) <= 0.1 * np.arange(1, CHIPS + 1)).max()
    samples = [rng.permutation(CHIPS)[:500] for _ in range(AUDITS)]
    found = [certify(Tally.of(scores, answers, each, is_wrong[each]), 0.1, 0.9) for each in samples]
    assert np.mean([each.chips if each else 0 for each in found]) > 0.55 * best


def test_the_evidence_is_the_mean_of_hypergeometric_likelihood_ratios():
    chips, labels, errors = np.array([[1000, 200, 9], [5000, 60, 0], [300, 100, 14]]).T
    if_few = hypergeom.pmf(errors, chips, np.floor(BETS[:, None] * (chips // 10)), labels)
    plain = if_few.mean(0) / hypergeom.pmf(errors, chips, chips // 10 + 1, labels)
    assert evidence(chips, labels, errors, 0.1) == pytest.approx(plain)


def test_a_class_that_is_mostly_wrong_is_ruled_out_and_the_others_are_certified():
    rng = np.random.default_rng(0)
    answers = rng.integers(4, size=CHIPS)
    is_wrong = rng.random(CHIPS) < np.where(answers == 3, 0.8, 0.02)
    sample = rng.permutation(CHIPS)[:400]
    certificate = certify(Tally.of(np.ones(CHIPS), answers, sample, is_wrong[sample]), 0.1, 0.9)
    assert (certificate.ruled_out, certificate.chips) == ((3,), np.sum(answers != 3))


def test_a_class_keeps_its_sure_answers_if_only_the_unsure_are_wrong():
    scores, answers = np.linspace(1, 0.5, CHIPS), np.arange(CHIPS) % 2
    is_wrong = (scores < 0.85) & ((answers == 1) | (np.arange(CHIPS) % 3 == 0))
    sample = np.random.default_rng(0).permutation(CHIPS)[:600]
    certificate = certify(Tally.of(scores, answers, sample, is_wrong[sample]), 0.1, 0.9)
    assert certificate.ruled_out == ()
    assert 0.25 < certificate.chips / CHIPS < 0.36


def error_free(labels, chips=1_000_000):
    """Equally sure answers, of which so many were audited."""
    counts = [np.full((40, 1), count) for count in (chips, labels, 0)]
    return Tally(np.ones(40), np.zeros(40), *counts)


@pytest.mark.parametrize(("max_error", "labels"), [(0.1, 34), (0.05, 70), (0.01, 355)])
def test_the_fewest_labels_that_certify(max_error, labels):
    assert certify(error_free(labels), max_error, 0.9)
    assert not certify(error_free(labels - 1), max_error, 0.9)
    assert labels <= 12 + more_labels_needed(error_free(12), max_error, 0.9) <= 1.15 * labels


def test_a_run_that_is_labelled_whole_needs_only_as_many_as_one_look():
    assert certify(error_free(22, chips=22), 0.1, 0.9)
    assert not certify(error_free(21, chips=21), 0.1, 0.9)


def test_an_audit_that_falls_short_says_what_would_do():
    rng = np.random.default_rng(0)
    scores, answers, is_wrong = np.ones(CHIPS), np.zeros(CHIPS, int), np.arange(CHIPS) % 20 == 0
    sample = np.concatenate([np.flatnonzero(is_wrong)[:3], np.flatnonzero(~is_wrong)[:57]])
    tally = Tally.of(scores, answers, sample, is_wrong[sample])
    error, _ = least_certifiable_error(tally, 0.1, 0.9)
    assert certify(tally, error, 0.9)
    assert not certify(tally, error - 0.01, 0.9)
    size = len(sample) + more_labels_needed(tally, 0.1, 0.9)
    samples = [rng.permutation(CHIPS)[:size] for _ in range(100)]
    passes = [bool(certify(Tally.of(scores, answers, each, is_wrong[each]), 0.1, 0.9)) for each in samples]
    assert 0.4 < np.mean(passes) < 0.9
    assert more_labels_needed(tally, 0.03, 0.9) is None


def test_conformal_intervals_cover_and_need_nine_labels():
    rng = np.random.default_rng(0)
    margins = [
        conformal_rule(np.full(39, -0.2), np.full(39, 0.2), rng.normal(size=39), 0.1).margin for _ in range(TRIALS)
    ]
    assert np.mean(np.abs(rng.normal(size=(1000, 1))) <= 0.2 + np.array(margins)) == pytest.approx(0.9, abs=0.02)
    assert conformal_rule(np.zeros(5), np.ones(5), np.ones(5), 0.1).more_labels == 4


def test_scores_right_at_the_target_still_get_their_stakes():
    chips = np.arange(1.0, 500)
    for rate in np.linspace(0.01 - 1e-16, 0.01, 20):
        assert stakes_of_starts(chips, np.cumsum(np.full(len(chips), rate)), 0.01).sum() == pytest.approx(1)
