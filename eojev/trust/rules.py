"""From a random audit to one question's rule."""

import math

import numpy as np

from eojev.overlays.rule import Rule
from eojev.stats.temperature import fit_temperature, logits_of, top_probability
from eojev.stats.threshold import certify, more_labels_needed

TEMPERATURE_SHARE = 0.2
FEWEST_FOR_A_TEMPERATURE = 100  # With fewer labels, the threshold needs them all.
MOST_FOR_A_TEMPERATURE = 2_000


def threshold_rule(
    probabilities: np.ndarray, audit: np.ndarray, truth: np.ndarray, max_error: float, confidence: float
) -> Rule:
    """`probabilities` are those of all chips, `audit` marks the random sample, and `truth` is its labels."""
    sample = np.flatnonzero(audit)
    # The temperature reorders answers, so it must not see the labels that test their order.
    spared = min(int(_share_spared(len(sample)) * len(sample)), MOST_FOR_A_TEMPERATURE)
    fitting, testing = np.split(np.random.default_rng(0).permutation(len(sample)), [spared])
    temperature = _temperature(probabilities[sample[fitting]], truth[fitting])
    scores = top_probability(probabilities, temperature)
    tested = sample[testing]
    wrong = probabilities[tested].argmax(1) != truth[testing]
    if certificate := certify(scores[tested], wrong, scores, max_error, confidence):
        return Rule(
            certified=True,
            temperature=temperature,
            threshold=certificate.threshold,
            coverage=float(np.mean(scores >= certificate.threshold)),
            labels=len(sample),
            accepted_labels=certificate.accepted,
            errors=certificate.errors,
        )
    more_to_test, would_help = more_labels_needed(scores[tested], wrong, scores, max_error, confidence)
    all_to_test = len(testing) + more_to_test
    all_labels = math.ceil(all_to_test / (1 - _share_spared(all_to_test)))
    more_labels = all_labels - len(sample)
    return Rule(temperature=temperature, labels=len(sample), more_labels=more_labels, more_would_help=would_help)


def fixed_rule(probabilities: np.ndarray, threshold: float) -> Rule:
    accepted = Rule(threshold=threshold).accepts(probabilities)
    return Rule(threshold=threshold, coverage=float(accepted.mean()))


def conformal_rule(low: np.ndarray, high: np.ndarray, truth: np.ndarray, max_error: float) -> Rule:
    """Conformalised quantile regression: widen every interval by as much as most of the audit needed."""
    misses = np.maximum(low - truth, truth - high)
    misses = np.sort(np.nan_to_num(misses, nan=np.inf))  # No interval covers "can't tell".
    rank = math.ceil((len(truth) + 1) * (1 - max_error) - 1e-9)
    if rank <= len(misses) and np.isfinite(misses[rank - 1]):
        return Rule(certified=True, margin=float(misses[rank - 1]), labels=len(truth))
    needed = math.ceil((np.isinf(misses).sum() + 1) / max_error - 1e-9) - 1
    return Rule(labels=len(truth), more_labels=max(1, needed - len(truth)))


def _share_spared(labels: int) -> float:
    return TEMPERATURE_SHARE if labels >= FEWEST_FOR_A_TEMPERATURE else 0.0


def _temperature(probabilities: np.ndarray, truth: np.ndarray) -> float:
    is_clear = ~np.isnan(truth)
    probabilities, options = probabilities[is_clear], truth[is_clear].astype(int)
    # No temperature can mend an answer that was ruled out, such as a class that the head never saw.
    was_possible = probabilities[np.arange(len(options)), options] > 0
    if not was_possible.any():
        return 1.0
    return fit_temperature(logits_of(probabilities[was_possible]), options[was_possible])
