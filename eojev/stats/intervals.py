"""Confidence intervals that stay in range."""

import math

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit  # the quantiles of scipy.stats, which is slow to import

BOOTSTRAP_DRAWS = 2_000
MOST_BOOTSTRAPPED = 5_000  # Past this, Student's interval is as good.


def share_interval(hits: float, count: float, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's, which never covers less than it says. The counts may be effective ones."""
    tail = (1 - confidence) / 2
    low = betaincinv(hits, count - hits + 1, tail) if hits > 1e-9 else 0.0
    high = betaincinv(hits + 1, count - hits, 1 - tail) if count - hits > 1e-9 else 1.0
    return float(low), float(high)


def worth_of_a_label(groups: np.ndarray) -> float:
    """As a share of an independent one, if the labels of each group all tell the same (Kish)."""
    return len(groups) / float(np.sum(np.bincount(groups) ** 2))


def paired_interval(
    first: np.ndarray, second: np.ndarray, confidence: float, worth: float = 1.0
) -> tuple[float, float]:
    """For how much more often `first` is true than `second`, on the same chips (Bonett and Price).

    Each chip counts as `worth` of an independent one.
    """
    count = worth * len(first) + 2
    gained = (worth * np.sum(first & ~second) + 1) / count
    lost = (worth * np.sum(second & ~first) + 1) / count
    difference = gained - lost
    standard_error = math.sqrt((gained + lost - difference**2) / count)
    reach = ndtri((1 + confidence) / 2) * standard_error
    return float(max(-1, difference - reach)), float(min(1, difference + reach))


def mean_interval(values: np.ndarray, confidence: float, worth: float = 1.0) -> tuple[float, float]:
    """The wider of Student's and the bootstrap-t interval at each end. Skewed errors defeat Student's alone.

    Each value counts as `worth` of an independent one.
    """
    count, mean = len(values), float(values.mean())
    if count < 2:
        return -math.inf, math.inf
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    low, high = stdtrit(count - 1, tails)
    if count <= MOST_BOOTSTRAPPED:
        draws = np.random.default_rng(0).choice(values, (BOOTSTRAP_DRAWS, count))
        errors = draws.std(1, ddof=1) / math.sqrt(count)
        varied = errors > 1e-9 * np.abs(values).max()
        if varied.any():
            drawn = np.quantile((draws.mean(1) - mean)[varied] / errors[varied], tails)
            low, high = min(low, drawn[0]), max(high, drawn[1])
    error = values.std(ddof=1) / math.sqrt(worth * count)
    return float(mean - high * error), float(mean - low * error)
