"""Totals over all chips from a random audit, sharpened by the model's answers and right even when those are not."""

import math
from typing import NamedTuple

import numpy as np

from eojev.stats.intervals import mean_interval, share_interval
from eojev.tasks.quantity import Quantity

FEWEST_NONZERO = 10


class Total(NamedTuple):
    estimate: float
    low: float
    high: float


def class_totals(
    weights: np.ndarray, predicted: np.ndarray, audit: np.ndarray, truth: np.ndarray, classes: int, confidence: float
) -> list[Total]:
    """The weight of each true class. The chips of each predicted class are shared out as its audited ones are.

    `audit` marks the sample, and `truth` is its labels. `predicted` is -1 for a chip with no answer.
    """
    estimates = np.zeros(classes)
    overall = np.bincount(truth, weights[audit], classes)
    for stratum in np.unique(predicted):
        inside = predicted == stratum
        seen = np.bincount(truth[inside[audit]], weights[audit & inside], classes)
        if not seen.any():  # Nothing contradicts the model here, and the intervals allow for anything.
            seen = overall if stratum < 0 else np.arange(classes) == stratum
        estimates += weights[inside].sum() * seen / (seen.sum() or 1)
    unknown = weights[~audit].sum()
    totals = []
    for each, estimate in enumerate(estimates):
        # Two strata: more, each with its own chance of a missed class, would only add up to a wider interval.
        strata = (predicted == each, predicted != each)
        parts = [
            _stratum(weights[inside], audit[inside], truth[inside[audit]] == each, confidence) for inside in strata
        ]
        centre = sum(part.estimate for part in parts)
        low = centre - math.hypot(*(part.estimate - part.low for part in parts))
        high = centre + math.hypot(*(part.high - part.estimate for part in parts))
        least, most = overall[each], overall[each] + unknown
        totals.append(Total(*np.clip([estimate, min(low, estimate), max(high, estimate)], least, most).tolist()))
    return totals


def number_total(
    weights: np.ndarray,
    predicted: np.ndarray,
    audit: np.ndarray,
    truth: np.ndarray,
    quantity: Quantity,
    confidence: float,
) -> Total:
    """The sum of weight times true value: that of the predictions, corrected by their audited errors."""
    seen = weights[audit] * truth
    if audit.all():
        exact = float(seen.sum())
        return Total(exact, exact, exact)
    nonzero = int(np.count_nonzero(truth))
    is_sparse = nonzero < min(FEWEST_NONZERO, len(truth) / 2)
    # A ratio estimate: that a sliver holds little is known from its weight, and is no error to learn from the audit.
    audited = weights[audit] if weights[audit].any() else np.full(len(truth), weights.mean())
    trust = 0.0 if is_sparse else _trust_in(predicted[audit], truth, audited)
    misses = truth - trust * predicted[audit]
    bias = np.average(misses, weights=audited)
    estimate = trust * (weights @ predicted) + bias * weights.sum()
    errors = audited * (misses - bias) * weights.mean() / audited.mean()
    finite_population_factor = math.sqrt(1 - audit.mean())
    reach = len(weights) * finite_population_factor * (np.array(mean_interval(errors, confidence)) - errors.mean())
    if is_sparse:
        # Mostly zeros: how many chips count at all is then the main doubt, and the sample's spread does not show it.
        share = nonzero / len(truth)
        fewest, highest = share_interval(nonzero, len(truth), confidence)
        reach[0] = min(reach[0], abs(estimate) * (fewest / share - 1) if nonzero else 0)
        unseen = (highest - share) * weights[~audit].sum() * max(truth.max(), quantity.edges[1])
        reach[1] = math.hypot(reach[1], unseen)
    least = seen.sum() if quantity.floor == 0 else -math.inf
    most = seen.sum() + quantity.ceiling * weights[~audit].sum() if quantity.ceiling < math.inf else math.inf
    return Total(*np.clip([estimate, *(estimate + reach)], least, most).tolist())


def _trust_in(predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """Predictions count only as far as they follow the labels, so a useless model costs nothing."""
    if not np.ptp(predicted[weights > 0]):
        return 0.0
    spread = weights * (predicted - np.average(predicted, weights=weights))
    slope = spread @ (weights * (truth - np.average(truth, weights=weights))) / (spread @ spread)
    return float(np.clip(slope, 0, 1))


def _stratum(weights: np.ndarray, audit: np.ndarray, hits: np.ndarray, confidence: float) -> Total:
    whole, seen = weights.sum(), weights[audit]
    if not seen.sum():
        return Total(whole / 2, 0.0, whole)
    share = seen[hits].sum() / seen.sum()
    # Chips of unequal size tell less than as many equal ones (Kish), and an audit of most of them tells more.
    effective = len(seen) * weights.mean() ** 2 / np.mean(weights**2)
    effective /= max(1 - audit.mean(), 1e-9)
    low, high = share_interval(share * effective, effective, confidence)
    return Total(whole * share, whole * low, whole * high)
