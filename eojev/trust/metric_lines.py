"""Metrics as people read them."""

from collections.abc import Iterator
from typing import NamedTuple

from eojev.stats.metrics import Metrics
from eojev.tasks.questions import TaskQuestion

# A metric with one of these in its name is shown as a percentage.
SHARES = ("accuracy", "macro", "calibration_error", "coverage", "accepted")
IN_THE_UNIT = ("rmse", "mae", "interval_width", "mae_other", "mae_difference")
TITLES = {
    "labels": "labels",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R2",
    "interval_coverage": "interval coverage",
    "interval_width": "mean interval width",
    "calibration": "calibration",
    "accuracy": "accuracy",
    "macro_precision": "macro precision",
    "macro_recall": "macro recall",
    "macro_f1": "macro F1",
    "auroc": "AUROC",
    "quadratic_kappa": "quadratic kappa",
    "log_loss": "log loss",
    "brier": "Brier score",
    "calibration_error": "calibration error",
    "accepted_share": "accepted by the policy",
    "accepted_error": "error among accepted",
    "accuracy_other": "accuracy of the other run",
    "accuracy_difference": "this run less the other",
    "mae_other": "mean absolute error of the other run",
    "mae_difference": "this run less the other",
    "cant_tell": "left out: can't tell",
    "trained_on": "left out: trained a head",
    "biased_labels": "labels not drawn at random",
    "derived_labels": "labels are derived from",
}
BASELINES = {
    "accuracy": ("majority", "majority_accuracy"),
    "rmse": ("the mean", "mean_rmse"),
    "mae": ("the mean", "mean_mae"),
}


class MetricLine(NamedTuple):
    title: str
    value: str
    remarks: str  # its interval and its baseline


def metric_lines(found: Metrics, question: TaskQuestion) -> Iterator[MetricLine]:
    unit = question.number.unit if question.number else "levels"
    for name, title in TITLES.items():
        if name not in found:
            continue
        remarks = []
        if f"{name}_low" in found:
            remarks.append(f"95%: {_shown(name, found[f'{name}_low'])} to {_shown(name, found[f'{name}_high'])}")
        baseline, baseline_metric = BASELINES.get(name, ("", ""))
        if baseline_metric in found:
            remarks.append(f"{baseline} gets {_shown(name, found[baseline_metric])}")
        value = _shown(name, found[name])
        yield MetricLine(title, f"{value} {unit}".strip() if name in IN_THE_UNIT else value, "; ".join(remarks))


def _shown(name: str, value: object) -> str:
    match value:
        case None:
            return "undefined"
        case int():
            return f"{value:,}"
        case float() if any(word in name for word in SHARES):
            return f"{value:.1%}"
        case float():
            return f"{value:,.3f}" if abs(value) < 10 else f"{value:,.1f}"
    return str(value)
