"""How far a head may stand in for a model, from the model's answers about one random sample of the chips.

Lower a threshold on the head's scores from the top, and the chips on which the two disagree pass it one after another.
Stopping before the (k + 1)th of those that are in the sample lets too many others through only if the first
`allowed` + k + 1 of all hold at most k sampled ones. That chance is hypergeometric, whatever the scores are, so k is
fixed by counts alone and trying every threshold costs nothing.
"""

import bisect
import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv
from scipy.stats import hypergeom

MARGIN = 1e-9  # over a score that must not pass, however it is rounded
SIZES_TRIED = 30
# A sample's size must suit a head that errs this many times as often as its probabilities say, and also a model whose
# own slips fall as often on the chips that the head is surest of.
MISJUDGEMENTS = (0.8, 1.2, 2.0)
EVEN_MISJUDGEMENT = 1.4
LUCKS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # quantiles of how early a sample meets its disagreements


class Forecast(NamedTuple):
    sample: int  # the size that should cost least
    calls: float  # for the sample, and then for the chips under its threshold


def allowed_disagreements(chips: int, share: float) -> int:
    return math.floor((1 - share) * chips + 1e-9)


@functools.lru_cache
def tolerated(chips: int, sample: int, allowed: int, risk: float) -> int:
    """The most disagreements in the sample that a threshold may pass. -1 if even none would prove nothing."""

    def is_too_risky(count: int) -> bool:
        return hypergeom.cdf(count, chips, min(allowed + count + 1, chips), sample) > risk

    # Any count that is not too risky will do, and bisection only ever ends just after one that it has tried.
    return bisect.bisect_left(range(sample), True, key=is_too_risky) - 1


def certified_threshold(disagreeing: np.ndarray, chips: int, sample: int, allowed: int, risk: float) -> float | None:
    """The lowest that leaves at most `allowed` disagreements outside the sample. None if there is none.

    `disagreeing` has a score for each sampled chip that disagrees: the highest of its answers that differ.
    """
    passed = tolerated(chips, sample, allowed, risk)
    if passed < 0:
        return None
    if len(disagreeing) <= passed:
        return 0.0
    threshold = max(0.0, float(np.sort(disagreeing)[::-1][passed]) + MARGIN)
    return threshold if threshold <= 1 else None


def forecast(scores: np.ndarray, chips: int, allowed: int, risk: float) -> Forecast:
    """From the head's top probability for each answer about `chips` chips. It only plans, and certifies nothing."""
    if not len(scores):
        return Forecast(chips, chips)
    claimed = np.cumsum(1 - np.sort(scores)[::-1])
    possible_errors = [factor * claimed for factor in MISJUDGEMENTS]
    possible_errors.append(np.linspace(0, EVEN_MISJUDGEMENT * claimed[-1], len(scores)))
    best, least_cost = Forecast(chips, chips), float(chips)
    for sample in np.unique(np.geomspace(1, min(chips, 20 * math.sqrt(chips)), SIZES_TRIED).astype(int)).tolist():
        passed = tolerated(chips, sample, allowed, risk)
        if passed < 0:
            continue
        # A sample meets disagreements as a Poisson process does, so the one that stops it has a gamma distribution.
        errors_at_the_stop = gammaincinv(passed + 1, LUCKS) * chips / sample
        kept = np.array([np.searchsorted(errors, errors_at_the_stop).mean() for errors in possible_errors])
        calls = sample + (chips - sample) * (1 - kept / len(scores))
        if calls.mean() < least_cost:
            # More teaching cannot help against the last kind of error, so it is left out of what is expected.
            best, least_cost = Forecast(sample, float(calls[:-1].mean())), calls.mean()
    return best
