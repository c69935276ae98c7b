"""Certifies a threshold by Learn then Test: exact binomial tests, in an order fixed before any label is looked at.

The tests go from the strictest threshold to the loosest. One that passes hands its share of the risk to the next.
Plain fixed-sequence testing puts all of the risk on the first, which accepts so few labels that one early error ends
everything. So a few later thresholds hold a share of their own (Wiens's fallback procedure).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

STEPS = 40
START_RATIO = 3  # between the labels that one start expects to accept and the next


@dataclass(frozen=True)
class Certificate:
    threshold: float
    accepted: int  # of the labels
    errors: int


def certify(
    scores: np.ndarray, wrong: np.ndarray, population: np.ndarray, max_error: float, confidence: float
) -> Certificate | None:
    """The loosest threshold whose error is at most `max_error`, with that confidence. None if there is none.

    `scores` and `wrong` are a random sample. `population` holds the scores of all chips, to place the thresholds by.
    """
    if not len(scores):
        return None
    coverages, shares = _schedule(len(scores), max_error, 1 - confidence)
    thresholds = _thresholds(population, coverages)
    accepted, errors = _counts(scores, wrong, thresholds)
    best = _last_passed(binom.cdf(errors, accepted, max_error), shares, thresholds)
    if best is None:
        return None
    return Certificate(float(thresholds[best]), int(accepted[best]), int(errors[best]))


def more_labels_needed(
    scores: np.ndarray, wrong: np.ndarray, population: np.ndarray, max_error: float, confidence: float
) -> tuple[int, bool]:
    """About how many, if further labels look like these. Where that would never do, False and a lower bound."""
    have = len(scores)
    fewest = _fewest_labels(max_error, 1 - confidence)
    if not have:
        return fewest, True
    audit_sizes = np.geomspace(max(have + 1, fewest), 30 * max(have, fewest), 60).round().astype(int)
    for total in audit_sizes:
        coverages, shares = _schedule(total, max_error, 1 - confidence)
        thresholds = _thresholds(population, coverages)
        accepted, errors = _counts(scores, wrong, thresholds)
        expected = np.floor(accepted * total / have)
        # Half an error more than was seen: a few right answers do not show that all will be.
        rate = (errors + 0.5 * wrong.any()) / np.maximum(accepted, 1)
        p_values = binom.cdf(np.round(rate * expected), expected, max_error)
        if _last_passed(p_values, shares, thresholds) is not None:
            return int(total) - have, True
    more = np.arange(1, 2 * fewest + math.ceil(3 * wrong.sum() / max_error))
    passes_if_all_are_right = binom.cdf(wrong.sum(), have + more, max_error) <= 1 - confidence
    return int(more[passes_if_all_are_right.argmax()]), False


def _fewest_labels(max_error: float, risk: float) -> int:
    """That one test needs, all accepted and none wrong."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))


def _schedule(labels: int, max_error: float, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """The share of all chips that each threshold accepts, and the risk that it holds from the start."""
    first = min(labels, 2 * _fewest_labels(max_error, risk))
    starts = first * START_RATIO ** np.arange(math.floor(math.log(labels / first, START_RATIO)) + 1)
    # Steps of under one allowed error add tests to fail and nothing to gain.
    steps = np.arange(first, labels, max(labels / STEPS, 1 / max_error))
    counts = np.unique([*starts, *steps, labels])
    return counts / labels, np.isin(counts, starts) * risk / len(starts)


def _thresholds(population: np.ndarray, coverages: np.ndarray) -> np.ndarray:
    return np.where(coverages < 1, np.quantile(population, 1 - coverages, method="lower"), population.min())


def _counts(scores: np.ndarray, wrong: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels at or above each threshold, and the errors among them. Tied scores move together."""

    def at_or_above(values: np.ndarray) -> np.ndarray:
        return len(values) - np.searchsorted(np.sort(values), thresholds)

    return at_or_above(scores), at_or_above(scores[wrong])


def _last_passed(p_values: np.ndarray, shares: np.ndarray, thresholds: np.ndarray) -> int | None:
    passed, risk = None, 0.0
    for at, (p_value, share) in enumerate(zip(p_values, shares, strict=True)):
        risk += share
        if at + 1 < len(thresholds) and thresholds[at + 1] == thresholds[at]:
            continue  # the same test again, so its shares add up
        if risk > 0 and p_value <= risk:
            passed = at
        else:
            risk = 0.0
    return passed
