"""`eojev.teach`"""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from eojev.core.errors import InputError
from eojev.fitting.heads import fit, teachable
from eojev.fitting.pool import Pool
from eojev.labels.columns import LABELS, is_drawn_at_random, truth_of
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.binding import NEARLY, round_metres
from eojev.overlays.head import Head
from eojev.results.handle import Results
from eojev.results.opening import RunLike, open_run
from eojev.sources.spec import parse_length
from eojev.store.table import of_question
from eojev.tasks.questions import TaskQuestion, in_order

log = logging.getLogger(__name__)


def teach(
    run: RunLike | Sequence[RunLike],
    labels: LabelsLike | Sequence[LabelsLike | None] | None = None,
    *,
    features: Sequence[str] | None = None,
    per_class: int | None = None,
    use_audit: bool = False,
    chip_size: str | None = None,
    seed: int = 0,
) -> Head:
    """Fit a head for each question that has labels, on the features that a run stored. It needs no model.

    Args:
        run: Results, a run's folder, or a list of those.
        labels: A file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default is the run's own.
            For several runs, a list with an entry for each, in which None stands for that run's own.
        features: What the heads read, such as `["model", "bands"]`. By default, cross-validation picks.
        per_class: Use only this many random labels of each class.
        use_audit: Also learn from the labels of a random audit. Otherwise they are kept for certifying, unless they
            are all there is.
        chip_size: For pictures with no place, their side on the ground, such as `"640m"`. The head then refuses others.
        seed: For `per_class`.
    """
    runs = [open_run(run)] if isinstance(run, Results | str | os.PathLike) else list(map(open_run, run))
    if not runs:
        raise InputError("give at least one run")
    if len({each.path.resolve() for each in runs}) < len(runs):
        raise InputError("a run is given twice, so its chips would be tested on themselves")
    pool = Pool([_of_size(each, chip_size) for each in runs])
    labels_of_each = _labels_of_each(labels, len(runs))
    table = pool.joined([relabelled(each, own) for each, own in zip(runs, labels_of_each, strict=True)])
    rng = np.random.default_rng(seed)
    chosen = []
    for name in in_order(pool.questions):
        question = pool.questions[name]
        rows = teachable(of_question(table, name), question)
        if not use_audit:
            rows = _without_the_audit(rows, name)
        if per_class and len(rows):
            rows = _some_of_each_class(rows, question, per_class, rng)
        chosen.append(rows.select(LABELS.names))
    head = fit(pool, pa.concat_tables(chosen), features=features)
    for name, report in head.description.lessons.items():
        if report.untested_options:
            left_out = ", ".join(report.untested_options)
            log.warning("%s: the scores leave out %s, whose labels are too few or all in one place.", name, left_out)
        if report.unlabelled_options:
            missing = ", ".join(report.unlabelled_options)
            log.warning("%s: no labels for %s. The head will never give that answer.", name, missing)
    return head


def _labels_of_each(labels: Any, runs: int) -> list[LabelsLike | None]:
    """One set of labels is never tried on several runs, since each has its own r0_c0."""
    is_a_list = isinstance(labels, list | tuple)
    if is_a_list and len(labels) == runs:
        return list(labels)
    if labels is not None and runs > 1:
        raise InputError(
            f"give --labels once for each of the {runs} runs, in their order, or not at all for the runs' own. "
            "`eojev apply --labels` adds labels to a run"
        )
    return [labels] * runs


def _of_size(results: Results, chip_size: str | None) -> Results:
    if chip_size is None:
        return results
    size = parse_length(chip_size)
    if not (size.in_metres and size.amount):
        raise InputError(f"--chip-size is in metres, such as 640m, not {chip_size!r}")
    if own := results.manifest.chip_metres:
        if not math.isclose(own, size.amount, rel_tol=1 - NEARLY):
            raise InputError(
                f"--chip-size is {size}, but the chips of {results.title} are {round_metres(own)} m across"
            )
        return results
    return replace(results, manifest=results.manifest.model_copy(update={"chip_metres": size.amount}))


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
