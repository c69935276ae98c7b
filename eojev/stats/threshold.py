"""Certifies a threshold, and the classes to leave out, by a test that holds whenever the audit stops."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr

from eojev.stats.betting import along_the_sequence, evidence, stakes_of_starts

STEPS = 40
STAKE_ON_ALL_CLASSES = 0.9  # The rest is shared among the sets of classes that an audit might rule out.
FEWEST_ERRORS_TO_RULE_OUT = 4
OTHER_TARGETS = np.array([*np.arange(1, 10) / 1000, *np.arange(1, 30) / 100, 0.3, 0.35, 0.4, 0.45, 0.5])
MOST_GROWTH = 30  # of an audit, that is worth suggesting


@dataclass(frozen=True)
class Tally:
    """What each threshold would accept. The counts are [thresholds, classes], from strict to loose."""

    thresholds: np.ndarray
    expected_errors: np.ndarray  # for each threshold, by the scores themselves
    chips: np.ndarray
    labels: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, answers: np.ndarray, sample: np.ndarray, is_wrong: np.ndarray) -> "Tally":
        """`scores` and `answers` are those of all chips. `sample` indexes the audit, and `is_wrong` judges it."""
        # No label has a say in the thresholds, not even their number. Tied scores move together.
        thresholds = np.quantile(scores, np.arange(STEPS - 1, -1, -1) / STEPS, method="lower")
        first_accepting = np.searchsorted(-thresholds, -scores)
        classes = answers.max() + 1
        cells = first_accepting * classes + answers

        def counted(some: np.ndarray) -> np.ndarray:
            return np.bincount(some, minlength=STEPS * classes).reshape(STEPS, classes).cumsum(0)

        expected_errors = np.bincount(first_accepting, 1 - scores, STEPS).cumsum()
        return cls(
            thresholds, expected_errors, counted(cells), counted(cells[sample]), counted(cells[sample][is_wrong])
        )


@dataclass(frozen=True)
class Certificate:
    threshold: float
    ruled_out: tuple[int, ...]  # classes
    chips: int  # that it accepts
    labels: int  # among those
    errors: int


def certify(tally: Tally, max_error: float, confidence: float) -> Certificate | None:
    """The rule that accepts the most chips with at most `max_error` wrong. None if there is none."""
    return max(_certificates(tally, max_error, 1 - confidence), key=lambda each: each.chips, default=None)


def least_certifiable_error(tally: Tally, above: float, confidence: float) -> tuple[float, Certificate] | None:
    for target in OTHER_TARGETS[above < OTHER_TARGETS].tolist():
        if certificate := certify(tally, target, confidence):
            return target, certificate
    return None


def more_labels_needed(tally: Tally, max_error: float, confidence: float) -> int | None:
    """About how many, if further labels look like these. None where no number would do."""
    have, chips = int(tally.labels[-1].sum()), int(tally.chips[-1].sum())
    most = min(chips, MOST_GROWTH * max(have, math.ceil(1 / max_error)))
    for total in np.unique(np.geomspace(have + 1, max(most, have + 1), 60).round()).tolist():
        if certify(projected(tally, total - have), max_error, confidence):
            return int(total) - have
    return None


def projected(tally: Tally, more_labels: float) -> Tally:
    """As it would be if further labels look like these."""
    have, chips = tally.labels[-1].sum(), tally.chips[-1].sum()
    # Half an error more than was seen: a few right answers do not show that all will be.
    doubt = 0.5 * tally.errors.any() * tally.labels / np.maximum(tally.labels.sum(1, keepdims=True), 1)
    error_rates = (tally.errors + doubt) / (tally.labels + doubt).clip(1e-9)
    if tally.errors.any():
        error_rates[tally.labels == 0] = tally.errors[-1].sum() / have
    labels = np.minimum(tally.chips * (have + more_labels) / chips, tally.chips)
    return replace(tally, labels=labels, errors=error_rates * labels)


def _certificates(tally: Tally, max_error: float, risk: float) -> Iterator[Certificate]:
    ruled_out = mostly_wrong(tally)
    classes = int(np.count_nonzero(tally.chips[-1]))
    stakes = stakes_of_starts(tally.chips.sum(1), tally.expected_errors, max_error)
    for left_out in np.unique(ruled_out, axis=0):
        chips, labels, errors = (counts[:, ~left_out].sum(1) for counts in (tally.chips, tally.labels, tally.errors))
        found = along_the_sequence(evidence(chips, labels, errors, max_error), stakes)
        passes = found * _stake(int(left_out.sum()), classes) >= 1 / risk
        # With nearly every chip labelled, that alone would leave no margin for the next imagery of this kind.
        passes &= bdtr(np.floor(errors), np.ceil(labels).astype(int), max_error) <= risk
        passes &= (ruled_out == left_out).all(1)
        for at in np.flatnonzero(passes):
            counts = int(chips[at]), int(labels[at]), int(errors[at])
            yield Certificate(float(tally.thresholds[at]), tuple(np.flatnonzero(left_out).tolist()), *counts)


def mostly_wrong(tally: Tally) -> np.ndarray:
    """[thresholds, classes]. A class that fails at one threshold must do better to be accepted at a stricter one."""
    is_shown = (2 * tally.errors > tally.labels) & (tally.errors >= FEWEST_ERRORS_TO_RULE_OUT)
    is_shown_here_or_later = np.logical_or.accumulate(is_shown[::-1])[::-1]
    return is_shown_here_or_later & (2 * tally.errors >= tally.labels)


def _stake(left_out: int, classes: int) -> float:
    """The labels that pick a set of classes also test it, so the stakes of all possible sets add up to at most 1."""
    if not left_out:
        return STAKE_ON_ALL_CLASSES
    return (1 - STAKE_ON_ALL_CLASSES) * 3 / 4**left_out / math.comb(classes, left_out)
