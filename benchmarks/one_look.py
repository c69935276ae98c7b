"""The peer of our threshold test: Learn then Test with binomial tests, which holds only for an audit of fixed size."""

import math

import numpy as np
from scipy.stats import binom

STEPS = 40
START_RATIO = 3


def threshold(scores: np.ndarray, wrong: np.ndarray, population: np.ndarray, max_error: float, risk: float) -> float:
    """From strict to loose, with a few starts that each hold a share of the risk. Infinite if none passes."""
    labels = len(scores)
    first = min(labels, 2 * math.ceil(math.log(risk) / math.log1p(-max_error)))
    starts = first * START_RATIO ** np.arange(math.floor(math.log(labels / first, START_RATIO)) + 1)
    counts = np.unique([*starts, *np.arange(first, labels, max(labels / STEPS, 1 / max_error)), labels])
    passed, held = math.inf, 0.0
    for count in counts:
        tried = np.quantile(population, 1 - count / labels, method="lower")
        held += risk / len(starts) * (count in starts)
        is_accepted = scores >= tried
        if held and binom.cdf(wrong[is_accepted].sum(), is_accepted.sum(), max_error) <= held:
            passed = tried
        else:
            held = 0.0
    return passed
