"""How good the answers to one question are."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from eojev.stats.intervals import share_interval

CONFIDENCE = 0.95
CALIBRATION_BINS = 15

Metrics = dict[str, Any]


class Reliability(NamedTuple):
    """For each bin of top probability that has answers."""

    counts: np.ndarray
    mean_probability: np.ndarray
    accuracy: np.ndarray


def reliability(sureness: np.ndarray, right: np.ndarray) -> Reliability:
    bins = np.minimum((sureness * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    mean_probability = np.bincount(bins, sureness)[used] / counts[used]
    accuracy = np.bincount(bins, right)[used] / counts[used]
    return Reliability(counts[used], mean_probability, accuracy)


def accuracy_metrics(right: np.ndarray, truth: np.ndarray, worth: float) -> Metrics:
    """For the interval, each label counts as `worth` of an independent one."""
    low, high = share_interval(worth * right.sum(), worth * len(truth), CONFIDENCE)
    majority = np.bincount(truth).max() / len(truth)
    return {"accuracy": right.mean(), "accuracy_low": low, "accuracy_high": high, "majority_accuracy": majority}


def macro_metrics(predicted: np.ndarray, truth: np.ndarray) -> Metrics:
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, average="macro", zero_division=0
    )
    return {"macro_precision": precision, "macro_recall": recall, "macro_f1": f1}


def probability_metrics(probabilities: np.ndarray, truth: np.ndarray) -> Metrics:
    of_truth = probabilities[np.arange(len(truth)), truth]
    log_loss = -np.log(np.maximum(of_truth, np.finfo(float).eps)).mean()
    brier = (np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_truth + 1).mean()
    if probabilities.shape[1] == 2:
        brier /= 2  # as scikit-learn scales it
    bins = reliability(probabilities.max(1), probabilities.argmax(1) == truth)
    calibration_error = bins.counts @ np.abs(bins.mean_probability - bins.accuracy) / len(truth)
    return {"log_loss": log_loss, "brier": brier, "calibration_error": calibration_error}


def noul_metrics(probabilities: np.ndarray, truth: np.ndarray) -> Metrics:
    return {"auroc": metrics.roc_auc_score(truth, probabilities[:, 1])}


def level_metrics(probabilities: np.ndarray, truth: np.ndarray) -> Metrics:
    levels = np.arange(probabilities.shape[1])
    kappa = metrics.cohen_kappa_score(truth, probabilities.argmax(1), labels=levels, weights="quadratic")
    return {"quadratic_kappa": kappa, "mae": metrics.mean_absolute_error(truth, probabilities @ levels)}


def number_metrics(value: np.ndarray, low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> Metrics:
    return {
        "rmse": metrics.root_mean_squared_error(truth, value),
        "mae": metrics.mean_absolute_error(truth, value),
        "r2": metrics.r2_score(truth, value),
        "mean_rmse": truth.std(),
        "mean_mae": np.abs(truth - truth.mean()).mean(),
        "interval_coverage": np.mean((low <= truth) & (truth <= high)),
        "interval_width": np.mean(high - low),
    }
