"""The first step: each label refits the head, and the head says what to label next."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from eojev.core.giving_way import give_way, giving_way_to
from eojev.fitting.variety import NothingToCluster, diverse_chips
from eojev.labelling.cards import Json
from eojev.labels.columns import DIVERSE_DRAW, UNCERTAIN_DRAW
from eojev.workbench.answers import Answers
from eojev.workbench.live_head import LiveHead
from eojev.workbench.stage import Proposal, Stage, Work

FEWEST_DIVERSE, MOST_DIVERSE, DIVERSE_PER_OPTION = 20, 60, 3
DIVERSE_IN_STOCK = 8


class Teaching(Stage):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._head = LiveHead(work)
        self._diverse = np.array([], int)
        self._can_find_more = True

    @property
    def answers(self) -> Answers:
        return self._head.answers

    def catch_up(self) -> None:
        with giving_way_to(self._head.refit):
            give_way()
            self._stock_diverse_chips()
            self._head.choose()

    def proposals(self, question: str) -> Iterator[Proposal]:
        wants_variety = self._wants_variety(question)
        chips = self._varied_chips() if wants_variety else iter(self.answers[question].doubtful_first)
        draw = DIVERSE_DRAW if wants_variety else UNCERTAIN_DRAW
        is_usable = self.work.own[question].is_usable
        for chip in map(int, chips):
            if is_usable[chip] and self.ledger.label_of(chip, question) is None:
                yield Proposal(chip, question, draw)

    def progress(self, question: str) -> Json:
        progress = {"isLearning": self._head.is_behind}
        report = self._head.chosen and self._head.chosen.description.lessons.get(question)
        if not report:
            return progress
        scores = report.scores
        return progress | {
            "labels": report.labels,
            "heldOut": scores.get("head_on_labels", scores["head"]),
            "expected": scores["head"] if "head_on_labels" in scores else None,
            "untaught": scores["zero_shot"],
        }

    def _varied_chips(self) -> Iterator[int]:
        """Chips from all over the run fill in while clustering takes its seconds, and for any that are skipped."""
        diverse = self._diverse.tolist()
        yield from diverse
        yield from (chip for chip in self._shuffled if chip not in diverse)

    @cached_property
    def _shuffled(self) -> np.ndarray:
        """In another order than any audit's."""
        return np.random.default_rng([self.work.seed, 1]).permutation(self.work.run.manifest.chips)

    def _wants_variety(self, question: str) -> bool:
        """A head is as unsure of one chip's number as of another's, so variety is all there is to go by."""
        if self.work.run.questions[question].number or not self.answers[question].is_answered.any():
            return True
        return len(self.ledger.labels_of(question)) < self._diverse_round(question)

    def _diverse_round(self, question: str) -> int:
        options = len(self.work.run.questions[question].keys)
        return int(np.clip(DIVERSE_PER_OPTION * options, FEWEST_DIVERSE, MOST_DIVERSE))

    def _stock_diverse_chips(self) -> None:
        for question in self.work.questions:
            labelled = self.ledger.labelled_chips(question)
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
