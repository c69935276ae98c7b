"""Which metrics suit which question."""

import math
import warnings

import numpy as np

from eojev.overlays.arrays import are_accepted
from eojev.stats import metrics
from eojev.stats.intervals import mean_interval, paired_interval
from eojev.stats.metrics import CONFIDENCE, Metrics
from eojev.trust.answers import Answers


def measure(answers: Answers, worth: float) -> Metrics:
    """`answers` all have labels. For the intervals, each counts as `worth` of an independent one."""
    with warnings.catch_warnings(action="ignore"):  # about metrics that one class or one label leaves undefined
        found = _of_numbers(answers, worth) if answers.question.number else _of_classes(answers, worth)
    return _for_json({"labels": len(answers.rows)} | found)


def compare(answers: Answers, others: Answers, worth: float) -> Metrics:
    """The same chips and labels, answered by two runs. Differences are the first less the other."""
    if answers.question.number:
        metric = "mae"
        own = np.abs(answers.column("value") - answers.truth())
        other = np.abs(others.column("value") - answers.truth())
        low, high = mean_interval(own - other, CONFIDENCE, worth)
    else:
        metric = "accuracy"
        own, other = answers.is_right(), others.is_right()
        low, high = paired_interval(own, other, CONFIDENCE, worth)
    found = {
        f"{metric}_other": other.mean(),
        f"{metric}_difference": own.mean() - other.mean(),
        f"{metric}_difference_low": low,
        f"{metric}_difference_high": high,
    }
    return _for_json(found)


def _of_classes(answers: Answers, worth: float) -> Metrics:
    probabilities, truth = answers.probabilities(), answers.true_options()
    predicted = probabilities.argmax(1)
    right = predicted == truth
    found = metrics.accuracy_metrics(right, truth, worth)
    if answers.shares_options:
        found |= metrics.macro_metrics(predicted, truth)
    found |= metrics.probability_metrics(probabilities, truth)
    if answers.question.type == "noul":
        found |= metrics.noul_metrics(probabilities, truth)
    if answers.question.type == "score":
        found |= metrics.level_metrics(probabilities, truth)
    if answers.rows["accepted"].null_count < len(truth):
        accepted = are_accepted(answers.rows)
        found |= {"accepted_share": accepted.mean(), "accepted_error": 1 - right[accepted].mean()}
    return found


def _of_numbers(answers: Answers, worth: float) -> Metrics:
    found = metrics.number_metrics(
        answers.column("value"), answers.column("low"), answers.column("high"), answers.truth()
    )
    found |= metrics.accuracy_metrics(answers.is_right(), answers.true_options(), worth)
    return found | {"calibration": answers.listed("calibration")}


def _for_json(found: Metrics) -> Metrics:
    """With Python's own numbers, and None for one that is undefined."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in found.items()}
    undefined = [name for name, value in plain.items() if isinstance(value, float) and not math.isfinite(value)]
    return plain | dict.fromkeys(undefined)
