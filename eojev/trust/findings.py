"""What the labels show of one question's whole map: whether they are a fair sample, and how each class does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from d3_runtime import DecisionError
from eojev.overlays.arrays import are_accepted
from eojev.overlays.view import RunView
from eojev.store.table import of_question, option_numbers
from eojev.tasks.options import option_names
from eojev.trust.answers import Answers
from eojev.trust.audit import NoAudit, random_sample, refuse_a_lopsided_sample
from eojev.trust.totals import Figure, Layout, totals_of

CONFIDENCE = 0.95
WEAK_BELOW = 0.7
FEWEST_LABELS_TO_JUDGE = 5


class Share(NamedTuple):
    hits: int
    among: int

    @classmethod
    def of(cls, is_hit: np.ndarray) -> "Share":
        return cls(int(is_hit.sum()), len(is_hit))

    def __str__(self) -> str:
        if not self.among:
            return "-"
        percent = round(100 * self.hits / self.among)
        # Rounding must not turn a few misses into all, or a few hits into none.
        if 0 < self.hits < self.among:
            percent = min(max(percent, 1), 99)
        return f"{percent}%"

    @property
    def is_weak(self) -> bool:
        return self.among >= FEWEST_LABELS_TO_JUDGE and self.hits < WEAK_BELOW * self.among


class ClassFigures(NamedTuple):
    name: str
    is_ruled_out: bool
    accepted: Share  # of the run's answers of this class
    right_when_accepted: Share
    precision: Share
    recall: Share
    totals: dict[str, Figure]  # by chips and by area_m2, where the labels allow an estimate

    @property
    def is_weak(self) -> bool:
        return self.is_ruled_out or self.precision.is_weak or self.recall.is_weak


@dataclass(frozen=True)
class Findings:
    view: RunView
    table: pa.Table  # the view's, with the labels that count
    judged: Answers  # the rows that have a clear label

    @cached_property
    def answered(self) -> pa.Table:
        return of_question(self.table, self.judged.name, answered=True)

    @cached_property
    def why_not_random(self) -> str | None:
        """None where all of the labels are a random sample of the run."""
        if not self.view.is_finished:
            return "the run is unfinished"
        answers = Answers.to_judge(self.view, self.table, self.judged.name)
        try:
            sample = random_sample(answers, assume_random=False)
            refuse_a_lopsided_sample(answers, sample, self.view)
        except NoAudit as error:
            return error.why
        others = answers.is_labelled.sum() - sample.sum()
        return f"{others:,} of them were picked in another way" if others else None

    @cached_property
    def totals(self) -> dict[str, Any]:
        """As `estimate` gives them. Empty where it would refuse, and where each date has its own."""
        answers = Answers.to_count(self.view, self.table, self.judged.name)
        if answers.has_own_wording.any() or len(self.view.manifest.dates) > 1:
            return {}
        try:
            self.view.refuse_unfinished()
            return totals_of(self.view, answers, Layout.of(self.view.manifest), CONFIDENCE, assume_random=False)
        except DecisionError:
            return {}

    @cached_property
    def classes(self) -> list[ClassFigures]:
        """Those that were answered or labelled."""
        judged, question = self.judged, self.judged.question
        if question.number or not judged.shares_options:
            return []
        policy = self.view.policy
        ruled_out = policy.rules[judged.name].ruled_out if policy and judged.name in policy.rules else []
        mapped, is_accepted = option_numbers(self.answered["answer"], question), are_accepted(self.answered)
        given, truth = option_numbers(judged.rows["answer"], question), judged.true_options()
        is_right, is_accepted_label = given == truth, are_accepted(judged.rows)
        found = []
        for option, (key, name) in enumerate(zip(question.keys, option_names(question), strict=True)):
            figures = ClassFigures(
                name=name,
                is_ruled_out=key in ruled_out,
                accepted=Share.of(is_accepted[mapped == option]),
                right_when_accepted=Share.of(is_right[(given == option) & is_accepted_label]),
                precision=Share.of(is_right[given == option]),
                recall=Share.of(is_right[truth == option]),
                totals=self.totals.get("classes", {}).get(name, {}),
            )
            if figures.accepted.among or figures.recall.among:
                found.append(figures)
        return found

    @property
    def accepted(self) -> Share:
        return Share.of(are_accepted(self.answered))

    @cached_property
    def settled_by_a_label(self) -> int:
        """How many answers that are not accepted have a label in the run, which the map shows in their place."""
        rows = of_question(self.view.table, self.judged.name, answered=True)
        has_a_label = option_numbers(rows["label"], self.judged.question) >= 0
        return int(np.count_nonzero(has_a_label & ~are_accepted(rows)))

    @property
    def wrong_when_accepted(self) -> Share:
        return Share.of(~self.judged.is_right()[are_accepted(self.judged.rows)])
