"""The second step: a blind random audit of the frozen answers, and a meter of what it certifies so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.labelling.cards import Json
from eojev.labelling.queues import Candidates, random_queue
from eojev.labels.columns import LABELS, RANDOM_DRAW, with_only_labels
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.overlays.view import overlay
from eojev.results.handle import Results
from eojev.workbench.answers import Answers
from eojev.workbench.journal import Change, Target
from eojev.workbench.ledger import table_of
from eojev.workbench.meter import NO_LABELS_YET, meter_of
from eojev.workbench.stage import Proposal, Stage, Work

if TYPE_CHECKING:
    from eojev.trust.calibrator import Calibrator

MOST_CHIPS_DRAWN = 100_000


@dataclass(frozen=True)
class Reading:
    """What some of the audit's labels certify."""

    labels: list[Change]
    target: Target
    policy: Policy | None
    meters: dict[str, Json]  # by question

    @property
    def certified(self) -> set[str]:
        return {name for name, rule in self.policy.rules.items() if rule.certified} if self.policy else set()


class Auditing(Stage):
    def __init__(self, work: Work, answers: Answers | None = None, candidates: Candidates | None = None) -> None:
        """A freeze hands on the answers and the candidates that it has. Otherwise the worker computes them."""
        super().__init__(work)
        self._answers = answers
        self._candidates = candidates
        self._calibrator: Calibrator | None = None
        self._order: list[Proposal] = []
        self._reading = Reading([], self.ledger.target, None, {})

    @property
    def answers(self) -> Answers | None:
        return self._answers

    def catch_up(self) -> None:
        if self._answers is None:
            self._answers = Answers(frozen_view(self.work))
        if self._calibrator is None:
            self._order = self._drawn(self._candidates or audit_candidates(self._answers, self.work.questions))
            self._candidates = None  # They hold a row for every chip.
            from eojev.trust.calibrator import Calibrator  # scipy is slow to import.

            self._calibrator = Calibrator.of(self._answers.view)
        with self.ledger.lock:
            labels, target = self.ledger.sealed_audit(), self.ledger.target
        if (labels, target) != (self._reading.labels, self._reading.target):
            self._reading = self._read(labels, target)

    def proposals(self, question: str) -> Iterator[Proposal]:
        """Of every question, in the one order that keeps the audit random wherever it stops."""
        return (each for each in self._order if not self.ledger.is_audited(each.chip, each.question))

    def progress(self, question: str) -> Json:
        if self._answers and not self._answers[question].is_answered.any():
            return {"meter": None}
        return {"meter": self._reading.meters.get(question, NO_LABELS_YET)}

    def final_reading(self) -> Reading:
        """From all labels, unless the last few, which the meter has not counted, take back what it promised.

        The test holds at any stopping point, so it holds at the meter's.
        """
        whole = self._read(self.ledger.labels(audited=True), self.ledger.target)
        return whole if whole.certified >= self._reading.certified else self._reading

    def _drawn(self, candidates: Candidates) -> list[Proposal]:
        if not len(candidates.needing):  # The workbench was started again for a question that has no answers.
            return []
        chips = random_queue(candidates, MOST_CHIPS_DRAWN, self.ledger.seed)
        rows = candidates.open_rows.filter(pc.field("chip").isin(chips))
        places = pc.index_in(rows["chip"], pa.array(chips)).to_numpy()
        rows = rows.take(np.argsort(places, kind="stable"))
        asked = zip(rows["chip"].to_pylist(), rows["question"].to_pylist(), strict=True)
        return [Proposal(chip, question, RANDOM_DRAW) for chip, question in asked]

    def _read(self, labels: list[Change], target: Target) -> Reading:
        calibrator = self._calibrator
        assert calibrator is not None
        audits = calibrator.audits(with_only_labels(calibrator.view.table, table_of(labels)))
        if not audits:
            return Reading(labels, target, None, {})
        policy = calibrator.policy(audits, target.max_error, target.confidence)
        meters = {audit.answers.name: meter_of(calibrator, audit, policy, target) for audit in audits}
        return Reading(labels, target, policy, meters)


def audit_candidates(answers: Answers, questions: Sequence[str]) -> Candidates:
    """Of the questions that have answers. An earlier label was given with the answer in sight, and does not count."""
    answered = [name for name in questions if answers[name].is_answered.any()]
    table = answers.view.table.select(["chip", "question", "status", "digest", "label", "draw"])
    return Candidates.of(answers.view, with_only_labels(table, LABELS.empty_table()), answered)


def frozen_view(work: Work) -> Results:
    """The run under the head that the latest audit judged, with no policy and no labels."""
    head_file = work.audit_files().head
    head = Head.load(head_file) if head_file.exists() else None
    return overlay(work.run, head, None, LABELS.empty_table())
