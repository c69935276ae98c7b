"""A head that follows the labels as they come."""

import pyarrow.compute as pc

from eojev.labels.columns import CANT_TELL, LABELS
from eojev.overlays.head import Head
from eojev.overlays.view import overlay
from eojev.workbench.answers import Answers
from eojev.workbench.journal import Change
from eojev.workbench.ledger import table_of
from eojev.workbench.stage import Work


class LiveHead:
    """`refit` keeps the last choice of features and penalty, and is quick. It may run in the middle of `choose`."""

    def __init__(self, work: Work) -> None:
        self.answers = work.own
        self.chosen: Head | None = None  # the latest that was cross-validated, as by `eojev teach`
        self._work, self._ledger = work, work.ledger
        self._head: Head | None = None  # the latest of either kind
        self._answering: Head | None = None  # that one, unless the run's own answers are wanted
        self._version_tried = self._version_shown = -1  # of the ledger
        self._labels_shown: list[Change] = []
        self._labels_chosen: list[Change] = []

    @property
    def is_behind(self) -> bool:
        return self._version_shown != self._ledger.version

    def refit(self) -> None:
        if self._ledger.version == self._version_tried:
            return
        with self._ledger.lock:
            self._version_tried = self._ledger.version
            labels = self._ledger.labels(audited=False)
        head, earlier = self._head, self.chosen or self._head
        if labels != self._labels_shown:
            head = self._fit(labels, like=earlier)
            if earlier is None:  # It chose for itself.
                self.chosen, self._labels_chosen = head, labels
        self._show(head)
        self._labels_shown, self._version_shown = labels, self._version_tried

    def choose(self) -> None:
        """Unless a label comes meanwhile, the answers are then those of the head that `eojev teach` gives."""
        labels = self._labels_shown
        if labels != self._labels_chosen:
            self.chosen, self._labels_chosen = self._fit(labels, like=None), labels
        if self._labels_shown == self._labels_chosen:
            self._show(self.chosen)

    def _fit(self, labels: list[Change], like: Head | None) -> Head | None:
        if all(each.label == CANT_TELL for each in labels):
            return None
        from eojev.fitting.heads import fit, questions_to_teach  # scikit-learn is slow to import.

        table = table_of(labels)
        taught = questions_to_teach(self._work.run, table)
        if not taught:
            return None
        return fit(self._work.run, table.filter(pc.field("question").isin(taught)), like=like)

    def _show(self, head: Head | None) -> None:
        version, answers = self._version_tried, self.answers
        answering = head if self._ledger.uses_head else None
        if answering is not self._answering or answers.view.policy:
            answers = self._answers_of(answering)
        if version == self._version_tried:  # Otherwise it gave way to a later head meanwhile.
            self._head, self._answering, self.answers = head, answering, answers

    def _answers_of(self, head: Head | None) -> Answers:
        """The run's own head goes on answering the questions that are not taught here."""
        run = self._work.run
        if head is None and run.policy is None:
            return self._work.own
        whole = head or run.head
        if head and run.head:
            whole = head.completed_by(run.head)
        return Answers(overlay(run, whole, None, LABELS.empty_table()))
