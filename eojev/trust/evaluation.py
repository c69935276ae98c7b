"""`eojev.evaluate`"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.view import RunView
from eojev.results.opening import RunLike, open_run
from eojev.sources.inputs import SourceLike
from eojev.stats.intervals import worth_of_a_label
from eojev.stats.metrics import Metrics
from eojev.store.groups import places_of
from eojev.store.manifest import Manifest
from eojev.store.table import with_values
from eojev.tasks.questions import question_changes
from eojev.trust.answers import Answers
from eojev.trust.audit import repeats_places
from eojev.trust.findings import Findings
from eojev.trust.measures import compare, measure

log = logging.getLogger(__name__)


class Evaluation(dict[str, Metrics]):
    """`{question: {metric: value}}`, a plain dict that can also write its report."""

    def __init__(self, metrics: Mapping[str, Metrics], view: RunView, findings: Sequence[Findings]) -> None:
        super().__init__(metrics)
        self.view = view
        self._findings = findings

    def report(self, path: PathLike, source: SourceLike | None = None) -> None:
        """Write one HTML file: a plain verdict, the map, a table of the classes, charts and the surest mistakes.

        Args:
            path: The file.
            source: Where the imagery is, if it has moved.
        """
        from eojev.trust.report import write_report  # matplotlib is slow to import.

        write_report(Path(path).expanduser(), self.view, self, self._findings, source)


def evaluate(run: RunLike, labels: LabelsLike | None = None, *, other: RunLike | None = None) -> Evaluation:
    """Score each labelled question of a run. It needs no model.

    Args:
        run: Results, or a run's folder.
        labels: A file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default is the run's own.
        other: A second run. The scores are then of the chips that both answered, with the difference between the runs.
    """
    results = open_run(run)
    rival = None if other is None else open_run(other)
    for view in filter(None, (results, rival)):
        view.refuse_a_lost_head()
    table = relabelled(results, labels)
    metrics, findings = {}, []
    trained_labels = 0
    for name in results.questions:
        answers = Answers.to_judge(results, table, name)
        trained_labels += answers.trained_labels
        labelled = answers.where(answers.is_labelled)
        judged = labelled.where(~np.isnan(labelled.truth()))
        if not len(judged.rows):
            continue
        remarks = _remarks(labelled, judged)
        if labels is None and name in results.manifest.derived_labels:
            remarks["derived_labels"] = results.manifest.derived_labels[name]
        theirs = None
        if rival:
            judged, theirs = _paired(judged, results, rival)
        worth = _worth_of_a_label(answers, judged, results.manifest)
        comparison = compare(judged, theirs, worth) if theirs else {}
        metrics[name] = measure(judged, worth) | comparison | remarks
        findings.append(Findings(results, table, judged))
    if not metrics:
        reason = "all labels are on ground that trained the head" if trained_labels else "no answer has a label"
        raise InputError(f"there is nothing to evaluate: {reason}. `eojev review --random N` draws chips for --labels")
    return Evaluation(metrics, results, findings)


def _remarks(labelled: Answers, judged: Answers) -> Metrics:
    """How many labels were left out, or should be doubted."""
    counts = {
        "cant_tell": len(labelled.rows) - len(judged.rows),
        "trained_on": labelled.trained_labels,
        "biased_labels": int(judged.is_biased.sum()),
    }
    if counts["biased_labels"]:
        log.warning(
            "%s: some labels were not drawn at random from this run, so these figures do not describe it.", judged.name
        )
    return {key: count for key, count in counts.items() if count}


def _worth_of_a_label(answers: Answers, judged: Answers, run: Manifest) -> float:
    """Less than 1 where the same places are labelled at several dates, since those mostly tell the same."""
    if not repeats_places(answers.rows, answers.is_labelled, run):
        return 1.0
    log.info("%s: the labels are of the same places at several dates, so intervals count a place once.", judged.name)
    return worth_of_a_label(places_of(judged.rows, run))


def _paired(answers: Answers, view: RunView, rival: RunView) -> tuple[Answers, Answers]:
    """Both runs' answers to the chips that they share, with the same labels."""
    name, question = answers.name, answers.question
    if name not in rival.questions:
        raise InputError(f"two runs are compared on the same questions, but the other lacks {name!r}")
    if rival.questions[name].keys != question.keys:
        reason = next(question_changes({name: question}, rival.questions))
        raise InputError(f"two runs are compared on the same options, but {reason}")
    others = Answers.to_judge(rival, rival.table, name)
    found = pc.index_in(answers.rows["id"], others.rows["id"].combine_chunks())
    lacking = found.null_count
    if lacking == len(found):
        raise InputError(f"the two runs have no labelled chip of {name!r} in common that trained neither")
    if lacking:
        log.warning("%s: %d chips are left out, as the other run lacks them or trained on them.", name, lacking)
    shared = answers.where(found.is_valid().to_numpy())
    their_rows = others.rows.take(found.drop_null())
    keys, their_keys = view.keys_of(shared.rows), rival.keys_of(their_rows)
    if (keys.place != their_keys.place).any():
        raise InputError("the two runs cannot be compared: their chips of the same id are not the same ground")
    if keys.is_other_imagery(their_keys).any():
        raise InputError("the two runs are of other dates or folders, so one set of labels cannot judge both")
    their_rows = with_values(their_rows, np.arange(len(their_rows)), {"label": shared.rows["label"]})
    return shared, replace(others, rows=their_rows)
