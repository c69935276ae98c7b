"""From a random audit to one question's rule."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from eojev.overlays.rule import Offer, Rule
from eojev.stats.temperature import top_probability
from eojev.stats.threshold import Tally, certify, least_certifiable_error, more_labels_needed, mostly_wrong


def tally_of(
    probabilities: np.ndarray,
    is_held_back: np.ndarray,
    audit: np.ndarray,
    truth: np.ndarray,
    keys: Sequence[str] | None,
) -> Tally | None:
    """The arrays have a row for every chip, and `audit` marks the random sample. None if all are held back.

    `keys` are those of the options, or None where each row has its own, so that there are no classes to rule out.
    """
    if is_held_back.all():
        return None
    probabilities, truth = probabilities[~is_held_back], truth[~is_held_back]
    sample = np.flatnonzero(audit[~is_held_back])
    answers = probabilities.argmax(1)
    classes = answers if keys else np.zeros_like(answers)
    return Tally.of(top_probability(probabilities), classes, sample, answers[sample] != truth[sample])


def threshold_rule(
    tally: Tally | None, audit: np.ndarray, keys: Sequence[str] | None, max_error: float, confidence: float
) -> Rule:
    """`audit` and `keys` are those that the tally was made from."""
    labels, chips = int(audit.sum()), len(audit)
    if tally is None:
        return Rule(labels=labels, more_would_help=False)
    if certificate := certify(tally, max_error, confidence):
        return Rule(
            certified=True,
            threshold=certificate.threshold,
            ruled_out=_keys_of(certificate.ruled_out, keys),
            coverage=certificate.chips / chips,
            labels=labels,
            accepted_labels=certificate.labels,
            errors=certificate.errors,
        )
    more = more_labels_needed(tally, max_error, confidence)
    offer = None
    if reachable := least_certifiable_error(tally, max_error, confidence):
        error, certificate = reachable
        offer = Offer(max_error=error, coverage=certificate.chips / chips)
    return Rule(
        ruled_out=_keys_of(np.flatnonzero(mostly_wrong(tally)[-1]), keys),
        labels=labels,
        errors=int(tally.errors[-1].sum()),
        more_labels=more,
        more_would_help=more is not None,
        offer=offer,
    )


def _keys_of(options: Iterable[int], keys: Sequence[str] | None) -> list[str]:
    return [keys[option] for option in options] if keys else []


def fixed_rule(probabilities: np.ndarray, threshold: float) -> Rule:
    return Rule(threshold=threshold, coverage=float(np.mean(top_probability(probabilities) >= threshold)))


def conformal_rule(low: np.ndarray, high: np.ndarray, truth: np.ndarray, max_error: float) -> Rule:
    """Conformalised quantile regression: widen every interval by as much as most of the audit needed."""
    misses = np.maximum(low - truth, truth - high)
    misses = np.sort(np.nan_to_num(misses, nan=np.inf))  # No interval covers "can't tell".
    rank = math.ceil((len(truth) + 1) * (1 - max_error) - 1e-9)
    if rank <= len(misses) and np.isfinite(misses[rank - 1]):
        return Rule(certified=True, margin=float(misses[rank - 1]), labels=len(truth))
    needed = math.ceil((np.isinf(misses).sum() + 1) / max_error - 1e-9) - 1
    return Rule(labels=len(truth), more_labels=max(1, needed - len(truth)))
