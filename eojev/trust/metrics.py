"""How good one question's answers are."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics

from eojev.trust.intervals import mean_interval, paired_interval, share_interval
from eojev.trust.sample import Answers

CONFIDENCE = 0.95
CALIBRATION_BINS = 15

Metrics = dict[str, Any]


def measure(answers: Answers) -> Metrics:
    """`answers` all have labels."""
    with warnings.catch_warnings(action="ignore"):  # about metrics that one class or one label leaves undefined
        found = _of_numbers(answers) if answers.question.number else _of_classes(answers)
    return {name: None if value != value else _plain(value) for name, value in found.items()}


def compare(answers: Answers, others: Answers) -> Metrics:
    """The same chips and labels, answered by two runs. Differences are the first less the other."""
    if answers.question.number:
        metric, (own, other) = "mae", (np.abs(each.column("value") - answers.truth()) for each in (answers, others))
        low, high = mean_interval(own - other, CONFIDENCE)
    else:
        metric, (own, other) = "accuracy", (each.is_right() for each in (answers, others))
        low, high = paired_interval(own, other, CONFIDENCE)
    found = {
        "other": other.mean(),
        "difference": own.mean() - other.mean(),
        "difference_low": low,
        "difference_high": high,
    }
    return {f"{metric}_{name}": float(value) if np.isfinite(value) else None for name, value in found.items()}


def reliability(sureness: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of top probability that has answers: their number, their mean probability and their accuracy."""
    bins = np.minimum((sureness * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return counts[used], np.bincount(bins, sureness)[used] / counts[used], np.bincount(bins, right)[used] / counts[used]


def _of_classes(answers: Answers) -> Metrics:
    probabilities, truth = answers.probabilities(), answers.truth().astype(int)
    predicted, count = probabilities.argmax(1), len(truth)
    right, of_truth = predicted == truth, probabilities[np.arange(count), truth]
    low, high = share_interval(right.sum(), count, CONFIDENCE)
    found: Metrics = {"labels": count, "accuracy": right.mean(), "accuracy_low": low, "accuracy_high": high}
    found["majority_accuracy"] = np.bincount(truth).max() / count
    if answers.shares_options:
        averages = metrics.precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
        found |= dict(zip(("macro_precision", "macro_recall", "macro_f1"), averages, strict=False))
    found["log_loss"] = -np.log(np.maximum(of_truth, np.finfo(float).eps)).mean()
    squares = (np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_truth + 1).mean()
    found["brier"] = squares / 2 if probabilities.shape[1] == 2 else squares  # as scikit-learn scales it
    counts, sureness, accuracy = reliability(probabilities.max(1), right)
    found["calibration_error"] = counts @ np.abs(sureness - accuracy) / count
    if answers.question.type == "noul":
        found["auroc"] = metrics.roc_auc_score(truth, probabilities[:, 1])
    if answers.question.type == "score":
        levels = np.arange(probabilities.shape[1])
        found["quadratic_kappa"] = metrics.cohen_kappa_score(truth, predicted, labels=levels, weights="quadratic")
        found["mae"] = metrics.mean_absolute_error(truth, probabilities @ levels)
    if answers.rows["accepted"].null_count < count:
        accepted = answers.rows["accepted"].fill_null(False).to_numpy()
        found |= {"accepted_share": accepted.mean(), "accepted_error": 1 - right[accepted].mean()}
    return found


def _of_numbers(answers: Answers) -> Metrics:
    truth, right = answers.truth(), answers.is_right()
    value, low, high = map(answers.column, ("value", "low", "high"))
    least, most = share_interval(right.sum(), len(truth), CONFIDENCE)
    return {
        "labels": len(truth),
        "rmse": metrics.root_mean_squared_error(truth, value),
        "mae": metrics.mean_absolute_error(truth, value),
        "r2": metrics.r2_score(truth, value),
        "mean_rmse": truth.std(),
        "mean_mae": np.abs(truth - truth.mean()).mean(),
        "interval_coverage": np.mean((low <= truth) & (truth <= high)),
        "interval_width": np.mean(high - low),
        "accuracy": right.mean(),
        "accuracy_low": least,
        "accuracy_high": most,
        "majority_accuracy": np.bincount(answers.true_options()).max() / len(truth),
        "calibration": " and ".join(answers.rows["calibration"].unique().to_pylist()),
    }


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
