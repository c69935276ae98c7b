"""`eojev.teach`"""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from eojev.fitting.heads import fit, teachable
from eojev.labels.columns import LABELS, is_drawn_at_random, truth_of
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.head import Head
from eojev.results.opening import RunLike, open_run
from eojev.store.table import of_question
from eojev.tasks.questions import TaskQuestion, in_order

log = logging.getLogger(__name__)


def teach(
    run: RunLike,
    labels: LabelsLike | None = None,
    *,
    features: Sequence[str] | None = None,
    per_class: int | None = None,
    use_audit: bool = False,
    seed: int = 0,
) -> Head:
    """Fit a head for each question that has labels, on the features that a run stored. It needs no model.

    Args:
        run: Results, or a run's folder.
        labels: A file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default is the run's own.
        features: What the heads read, such as `["model", "bands"]`. By default, cross-validation picks.
        per_class: Use only this many random labels of each class.
        use_audit: Also learn from the labels of a random audit. Otherwise they are kept for certifying, unless they
            are all there is.
        seed: For `per_class`.
    """
    results = open_run(run)
    table = relabelled(results, labels)
    rng = np.random.default_rng(seed)
    chosen = []
    for name in in_order(results.questions):
        question = results.questions[name]
        rows = teachable(of_question(table, name), question)
        if not use_audit:
            rows = _without_the_audit(rows, name)
        if per_class and len(rows):
            rows = _some_of_each_class(rows, question, per_class, rng)
        chosen.append(rows.select(LABELS.names))
    head = fit(results, pa.concat_tables(chosen), features=features)
    for name, report in head.description.lessons.items():
        if report.untested_options:
            left_out = ", ".join(report.untested_options)
            log.warning("%s: the scores leave out %s, whose labels are too few or all in one place.", name, left_out)
        if report.unlabelled_options:
            missing = ", ".join(report.unlabelled_options)
            log.warning("%s: no labels for %s. The head will never give that answer.", name, missing)
    return head


def _without_the_audit(rows: pa.Table, name: str) -> pa.Table:
    is_audit = is_drawn_at_random(rows)
    if is_audit.all() or not is_audit.any():
        return rows
    log.warning("%s: %d labels of a random audit are kept for certifying (see --use-audit).", name, is_audit.sum())
    return rows.filter(~is_audit)


def _some_of_each_class(rows: pa.Table, question: TaskQuestion, count: int, rng: np.random.Generator) -> pa.Table:
    truth = truth_of(rows, question)
    classes = question.number.option_of(truth) if question.number else truth
    picked = [rng.permutation(np.flatnonzero(classes == each))[:count] for each in np.unique(classes)]
    return rows.take(np.sort(np.concatenate(picked)))
