"""`eojev.evaluate`"""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.errors import InputError
from eojev.jobs.manifest import question_changes
from eojev.labels import LabelsLike, relabelled
from eojev.results import Results, RunLike, open_run
from eojev.table import with_values
from eojev.trust.metrics import Metrics, compare, measure
from eojev.trust.sample import Answers

log = logging.getLogger(__name__)

SHARES = ("accuracy", "macro", "calibration_error", "coverage", "accepted")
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
    "biased_labels": "labels from a biased queue",
    "derived_labels": "labels are derived from",
}
BASELINES = {
    "accuracy": ("majority", "majority_accuracy"),
    "rmse": ("the mean", "mean_rmse"),
    "mae": ("the mean", "mean_mae"),
}


class Evaluation(dict[str, Metrics]):
    """`{question: {metric: value}}`, a plain dict that can also write its report."""

    results: Results
    answers: dict[str, Answers]

    def lines(self, question: str) -> Iterator[tuple[str, str, str]]:
        """For people: each metric's title, its value, and its interval and baseline."""
        found = self[question]
        for name in (name for name in TITLES if name in found):
            remarks = []
            if f"{name}_low" in found:
                remarks.append(f"95%: {_shown(name, found[f'{name}_low'])} to {_shown(name, found[f'{name}_high'])}")
            if name in BASELINES and BASELINES[name][1] in found:
                remarks.append(f"{BASELINES[name][0]} gets {_shown(name, found[BASELINES[name][1]])}")
            yield TITLES[name], _shown(name, found[name]), "; ".join(remarks)

    def report(self, path: str | os.PathLike[str], source: Any = None) -> None:
        """Write one HTML file. `source` says where the imagery is, if it has moved."""
        from eojev.trust.report import write_report

        write_report(self, Path(path).expanduser(), source)


def evaluate(run: RunLike, labels: LabelsLike | None = None, *, other: RunLike | None = None) -> Evaluation:
    """Score each labelled question. With `other`, on the chips that both runs answered, and with their difference."""
    evaluation = Evaluation()
    evaluation.results, evaluation.answers = (results := open_run(run)), {}
    table, rival = relabelled(results, labels), None if other is None else open_run(other)
    left_out = 0
    for name, question in results.questions.items():
        answers = Answers.of(table, name, question, results.head)
        labelled = answers.where(answers.is_labelled)
        judged = labelled.where(~np.isnan(labelled.truth()))
        counts = {
            "cant_tell": len(labelled.rows) - len(judged.rows),
            "trained_on": len(answers.trained) - answers.trained["label"].null_count,
            "biased_labels": int(judged.is_biased.sum()),
        }
        left_out += counts["trained_on"]
        paired = None
        if rival and len(judged.rows):
            judged, paired = _pair(judged, results, rival)
        if len(judged.rows):
            evaluation.answers[name] = judged
            evaluation[name] = measure(judged) | (compare(judged, paired) if paired else {})
            evaluation[name] |= {key: count for key, count in counts.items() if count}
            if labels is None and name in results.manifest.derived_labels:
                evaluation[name]["derived_labels"] = results.manifest.derived_labels[name]
            if counts["biased_labels"]:
                log.warning("%s: some labels come from a biased queue, so these figures do not describe the run.", name)
    if not evaluation:
        reason = "only the chips that trained the head have labels" if left_out else "no answer has a label"
        raise InputError(f"there is nothing to evaluate: {reason}. `eojev review --random N` draws chips for --labels")
    return evaluation


def _pair(answers: Answers, results: Results, rival: Results) -> tuple[Answers, Answers]:
    name, question = answers.name, answers.question
    theirs = rival.questions.get(name)
    if theirs is None or theirs.keys != question.keys:
        reason = next(question_changes({name: question}, {name: theirs} if theirs else {}))
        raise InputError(f"two runs are compared on the same options, but {reason}")
    others = Answers.of(rival.table, name, theirs, rival.head)
    found = pc.index_in(answers.rows["id"], others.rows["id"].combine_chunks())
    if found.null_count == len(found):
        raise InputError(f"the two runs have no labelled chip of {name!r} in common that trained neither")
    if found.null_count:
        log.warning(
            "%s: %d chips are left out, as the other run lacks them or trained on them.", name, found.null_count
        )
    shared = answers.where(found.is_valid().to_numpy())
    rows: pa.Table = others.rows.take(found.drop_null())
    if results.keys_of(shared.rows) != rival.keys_of(rows):
        raise InputError("the two runs cannot be compared: their chips of the same id are not the same ground")
    return shared, replace(others, rows=with_values(rows, np.arange(len(rows)), {"label": shared.rows["label"]}))


def _shown(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return "undefined" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return f"{value:.1%}" if any(word in name for word in SHARES) else f"{value:,.{3 if abs(value) < 10 else 1}f}"
