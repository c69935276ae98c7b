"""The first step: each label refits the head, and the head says what to label next."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from eojev.core.giving_way import give_way, giving_way_to
from eojev.fitting.variety import NothingToCluster, diverse_chips
from eojev.labelling.cards import Json
from eojev.labels.columns import CANT_TELL, DIVERSE_DRAW, LABELS, UNCERTAIN_DRAW
from eojev.overlays.head import Head
from eojev.overlays.view import overlay
from eojev.workbench.answers import Answers
from eojev.workbench.journal import Change
from eojev.workbench.ledger import table_of
from eojev.workbench.stage import Proposal, Stage, Work

FEWEST_DIVERSE, MOST_DIVERSE, DIVERSE_PER_OPTION = 20, 60, 3
DIVERSE_IN_STOCK = 8


class Teaching(Stage):
    """A refit that keeps the last choice of features and penalty is quick. Choosing anew gives way to it."""

    def __init__(self, work: Work) -> None:
        super().__init__(work, work.own)
        self._diverse = np.array([], int)
        self._can_find_more = True
        self._head: Head | None = None  # the latest
        self._answering: Head | None = None  # that one, unless the run's own answers are wanted
        self._chosen: Head | None = None  # the latest that was cross-validated, as by `eojev teach`
        self._version_tried = self._version_shown = -1  # of the ledger
        self._labels_shown: list[Change] = []
        self._labels_chosen: list[Change] = []

    def catch_up(self) -> None:
        with giving_way_to(self._refit):
            try:
                give_way()
            finally:  # Labels that no head can be fitted to are mended by more labels.
                self._stock_diverse_chips()
            labels = self._labels_shown
            if labels != self._labels_chosen:
                self._chosen, self._labels_chosen = self._fit(labels, like=None), labels
            if self._labels_shown == self._labels_chosen:
                self._show(self._chosen)

    def proposals(self, question: str) -> Iterator[Proposal]:
        if self._wants_variety(question):
            chips = self._diverse if len(self._diverse) else self._spread()
            yield from self._unlabelled(chips, question, DIVERSE_DRAW)
            if self._can_find_more:
                return
        assert self.answers is not None
        yield from self._unlabelled(self.answers[question].doubtful_first, question, UNCERTAIN_DRAW)

    def progress(self, question: str) -> Json:
        report = self._chosen and self._chosen.description.lessons.get(question)
        progress = {"isLearning": self._version_shown != self.ledger.version}
        if not report:
            return progress
        scores = report.scores
        return progress | {
            "labels": report.labels,
            "heldOut": scores.get("head_on_labels", scores["head"]),
            "expected": scores["head"] if "head_on_labels" in scores else None,
            "untaught": scores["zero_shot"],
        }

    def _refit(self) -> None:
        """If anything has changed."""
        if self.ledger.version == self._version_tried:
            return
        with self.ledger.lock:
            self._version_tried = self.ledger.version
            labels = self.ledger.labels(audited=False)
        head, earlier = self._head, self._chosen or self._head
        if labels != self._labels_shown:
            head = self._fit(labels, like=earlier)
            if earlier is None:  # It chose for itself.
                self._chosen, self._labels_chosen = head, labels
        self._show(head)
        self._labels_shown, self._version_shown = labels, self._version_tried

    def _fit(self, labels: list[Change], like: Head | None) -> Head | None:
        if not any(each.label != CANT_TELL for each in labels):
            return None
        from eojev.fitting.heads import fit, questions_to_teach  # scikit-learn is slow to import.

        table = table_of(labels)
        taught = questions_to_teach(self.work.run, table)
        if not taught:
            return None
        return fit(self.work.run, table.filter(pc.field("question").isin(taught)), like=like)

    def _show(self, head: Head | None) -> None:
        version, answers = self._version_tried, self.answers
        answering = head if self.ledger.uses_head else None
        if answering is not self._answering or (answers and answers.view.policy):
            answers = self._answers_of(answering)
        if version == self._version_tried:  # Otherwise it gave way to a later head meanwhile.
            self._head, self._answering, self.answers = head, answering, answers

    def _answers_of(self, head: Head | None) -> Answers:
        """The run's own head goes on answering the questions that are not taught here."""
        run = self.work.run
        if head is None and run.policy is None:
            return self.work.own
        whole = head.completed_by(run.head) if head and run.head else head or run.head
        return Answers(overlay(run, whole, None, LABELS.empty_table()))

    def _wants_variety(self, question: str) -> bool:
        """A head is as unsure of one chip's number as of another's, so variety is all there is to go by."""
        assert self.answers is not None
        if self.work.run.questions[question].number or not self.answers[question].is_answered.any():
            return True
        return len(self.ledger.labels_of(question)) < self._diverse_round(question)

    def _diverse_round(self, question: str) -> int:
        options = len(self.work.run.questions[question].keys)
        return int(np.clip(DIVERSE_PER_OPTION * options, FEWEST_DIVERSE, MOST_DIVERSE))

    def _spread(self) -> np.ndarray:
        """Chips from all over the run, to label in the seconds that clustering takes."""
        usable = np.flatnonzero(self.work.own[self.work.questions[0]].is_usable)
        return np.random.default_rng(self.work.seed).choice(usable, min(len(usable), DIVERSE_IN_STOCK), replace=False)

    def _stock_diverse_chips(self) -> None:
        for question in self.work.questions:
            labelled = np.fromiter(self.ledger.labels_of(question), int)
            in_stock = np.setdiff1d(self._diverse, labelled)
            if self._can_find_more and len(in_stock) < DIVERSE_IN_STOCK and self._wants_variety(question):
                self._find_diverse_chips(question, np.union1d(labelled, self._diverse))

    def _find_diverse_chips(self, question: str, known: np.ndarray) -> None:
        is_open = self.work.own[question].is_usable.copy()
        is_open[known] = False
        count = self._diverse_round(question) + DIVERSE_IN_STOCK
        try:
            found = diverse_chips(self.work.run.parts.features, np.flatnonzero(is_open), known, count, self.work.seed)
        except NothingToCluster:
            found = np.array([], int)
        self._diverse = np.concatenate([self._diverse, found])
        self._can_find_more = len(found) == count

    def _unlabelled(self, chips: np.ndarray, question: str, draw: str) -> Iterator[Proposal]:
        is_usable = self.work.own[question].is_usable
        for chip in map(int, chips):
            if is_usable[chip] and self.ledger.label_of(chip, question) is None:
                yield Proposal(chip, question, draw)
