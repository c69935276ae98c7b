"""Evidence that few chips are wrong, from a random sample that may be looked at after every label.

The evidence is a likelihood ratio: how much likelier the sample is if few chips are wrong than if one too many is.
While too many are, the chance that it ever reaches 1 / risk is at most that risk (Ville's inequality). It depends only
on the counts, so the labels may come in any order.
"""

import numpy as np
from scipy.special import gammaln, rel_entr

BETS = np.array([0.1, 0.35, 0.5, 0.65])  # on the true error, as shares of the allowed one
PROMISING = 0.7  # of the strongest evidence that is expected at any threshold
OVERWHELMING = 50.0  # a logarithm, past which more evidence changes nothing


def evidence(chips: np.ndarray, labels: np.ndarray, errors: np.ndarray, max_error: float) -> np.ndarray:
    """For each set of `chips`, of which `labels` were drawn without replacement and `errors` were wrong."""
    allowed = np.floor(max_error * chips + 1e-9)
    if_too_many = _log_chance(allowed + 1, chips, labels, errors)
    if_few = _log_chance(np.floor(BETS[:, None] * allowed), chips, labels, errors)
    log_ratios = if_few - np.where(np.isfinite(if_too_many), if_too_many, 0)
    ratios = np.exp(np.minimum(log_ratios, OVERWHELMING)).mean(0)
    is_proven = labels - errors >= chips - allowed  # It would hold if every other chip were wrong.
    return np.where(is_proven, np.exp(OVERWHELMING), ratios)


def along_the_sequence(own: np.ndarray, stakes: np.ndarray) -> np.ndarray:
    """The evidence for each of some thresholds, from strict to loose, once trying all of them is paid for.

    A sequence of tests starts at every threshold, with its share of the stake, and is as strong as its weakest test.
    Whichever thresholds are bad, the evidence for any of them is then at most one fixed average: that of the first
    bad threshold of each sequence.
    """
    return np.array([np.minimum.accumulate(own[last::-1]) @ stakes[last::-1] for last in range(len(own))])


def stakes_of_starts(chips: np.ndarray, expected_errors: np.ndarray, max_error: float) -> np.ndarray:
    """No label has a say in them.

    Half goes where the evidence will be strongest if the model's probabilities are true, and a tenth on accepting
    everything, which is best if they say nothing. The rest is spread evenly.
    """
    rates = expected_errors / chips
    growth = chips * (rel_entr(rates, max_error) + rel_entr(1 - rates, 1 - max_error)) * (rates < max_error)
    growth = np.maximum(growth, 0)  # Rounding can make it negative where the rate is just under the target.
    is_promising = growth >= PROMISING * growth.max()
    stakes = 0.4 / len(chips) + 0.5 * is_promising / is_promising.sum()
    stakes[-1] += 0.1
    return stakes


def _log_chance(wrong: np.ndarray, chips: np.ndarray, labels: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Of the sample if `wrong` of the chips are, up to a term that does not depend on that."""
    return _log_ways(wrong, errors) + _log_ways(chips - wrong, labels - errors)


def _log_ways(available: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    left = available - drawn
    ways = gammaln(np.maximum(available, 0) + 1) - gammaln(np.maximum(left, 0) + 1)
    return np.where(left >= 0, ways, -np.inf)
