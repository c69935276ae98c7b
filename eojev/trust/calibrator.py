"""From the labels of an audit to a policy. It says nothing to the user, since a live audit calls it on every label."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.overlays.binding import Binding
from eojev.overlays.policy import Policy
from eojev.overlays.population import AuditedChips, Population, digest_of_chips
from eojev.overlays.rule import Rule
from eojev.overlays.scope import Scope
from eojev.overlays.verdicts import any_doubt, chip_doubts
from eojev.overlays.view import RunView, overlay
from eojev.stats.threshold import Tally, certify, projected
from eojev.store.table import of_question, option_numbers
from eojev.trust.answers import Answers
from eojev.trust.audit import mended_since, random_sample, refuse_a_lopsided_sample
from eojev.trust.rules import conformal_rule, tally_of, threshold_rule


@dataclass(frozen=True)
class Audit:
    answers: Answers  # of the chips that it was drawn from
    sample: np.ndarray  # which of their rows it holds
    failed: list[int]  # the chips that could not be drawn

    @classmethod
    def of(cls, view: RunView, answers: Answers, assume_random: bool) -> "Audit":
        sample = random_sample(answers, assume_random)
        is_missed = mended_since(answers, sample, view)
        still_failing = view.table["chip"].filter(pc.equal(view.table["status"], "error")).to_numpy()
        failed = np.union1d(still_failing, answers.column("chip")[is_missed])
        answers, sample = answers.where(~is_missed), sample[~is_missed]
        refuse_a_lopsided_sample(answers, sample, view)
        return cls(answers, sample, failed.tolist())

    @property
    def keys(self) -> tuple[str, ...] | None:
        return self.answers.question.keys if self.answers.shares_options else None


@dataclass(frozen=True)
class Calibrator:
    """It keeps what no label has a say in, so that a growing audit is quick to test again."""

    view: RunView
    hold_back: bool = True

    @classmethod
    def of(cls, view: RunView, hold_back: bool = True) -> "Calibrator":
        view.refuse_unfinished()
        if view.policy and any(rule.margin for rule in view.policy.rules.values()):
            view = overlay(view, view.head, None, view.labels)  # A margin is added only once.
        return cls(view, hold_back)

    def audits(self, table: pa.Table, assume_random: bool = False) -> list[Audit]:
        """For each question that has labels. `table` is the view's, with the labels that count."""
        labelled = [each for each in judged_answers(self.view, table) if each.trained_labels or each.is_labelled.any()]
        return [Audit.of(self.view, answers, assume_random) for answers in labelled]

    def policy(self, audits: list[Audit], max_error: float, confidence: float) -> Policy:
        run = self.view.manifest
        rules = {audit.answers.name: self._rule(audit, max_error, confidence) for audit in audits}
        return Policy(
            max_error=max_error,
            confidence=confidence,
            rules=rules,
            binding=Binding.of(run, self.view.table, rules),
            population=Population.of(run),
            scope=self._scope,
            cascade=run.cascade,
        )

    def coverages_after(
        self, audit: Audit, more_labels: Iterable[int], max_error: float, confidence: float
    ) -> Iterator[tuple[int, float]]:
        """Each count, and the share to expect accepted if that many more labels look like these. Not for a number."""
        tally = self._tally(audit)
        for more in more_labels:
            certificate = tally and certify(projected(tally, more), max_error, confidence)
            yield more, certificate.chips / len(audit.sample) if certificate else 0.0

    @cached_property
    def _usable(self) -> pa.Table:
        table = self.view.table
        return table.select(["chip", "valid_fraction", "chip_metres"]).filter(pc.equal(table["status"], "ok"))

    @cached_property
    def _scope(self) -> Scope | None:
        return Scope.of(self._usable, self.view.parts.features, self.view.head) if self.hold_back else None

    @cached_property
    def _held_back(self) -> np.ndarray:
        view, run = self.view, self.view.manifest
        binding = Binding.of(run, view.table, view.questions)
        doubts = chip_doubts(self._usable, view.parts.features, binding, self._scope, run.source.min_valid)
        return self._usable["chip"].to_numpy()[any_doubt(doubts)]

    def _is_held_back(self, audit: Audit) -> np.ndarray:
        return np.isin(audit.answers.column("chip"), self._held_back)

    def _tally(self, audit: Audit) -> Tally | None:
        answers = audit.answers
        return tally_of(answers.probabilities(), self._is_held_back(audit), audit.sample, answers.truth(), audit.keys)

    def _rule(self, audit: Audit, max_error: float, confidence: float) -> Rule:
        view, answers = self.view, audit.answers
        if answers.question.number:
            tested = answers.where(audit.sample & ~self._is_held_back(audit))
            rule = conformal_rule(tested.column("low"), tested.column("high"), tested.truth(), max_error)
        else:
            rule = threshold_rule(self._tally(audit), audit.sample, audit.keys, max_error, confidence)
        learned = _learned_chips(answers, view)
        near_training = np.union1d(answers.trained["chip"], answers.near_training["chip"])
        audited = AuditedChips(
            digest=digest_of_chips(of_question(view.table, answers.name), view.manifest, audit.failed),
            accepted=round(rule.coverage * len(answers.rows)) + len(learned),
            failed=audit.failed,
            near_training=np.setdiff1d(near_training, learned).tolist(),
        )
        return for_its_scores(rule, view, answers).model_copy(update={"audited": audited})


def judged_answers(view: RunView, table: pa.Table) -> list[Answers]:
    """For each question. A head answers only the rows that have the run's wording."""
    found = []
    for name in view.questions:
        answers = Answers.to_judge(view, table, name)
        found.append(answers.where(~answers.has_own_wording) if view.is_taught(name) else answers)
    return found


def _learned_chips(answers: Answers, view: RunView) -> np.ndarray:
    """The training chips that the head answers as it was taught to. Accepting those adds no error."""
    if not (view.head and view.is_taught(answers.name)) or answers.question.number:
        return np.array([], int)
    given = option_numbers(answers.trained["answer"], answers.question)
    return answers.trained["chip"].to_numpy()[given == answers.taught_truth(view.head)]


def for_its_scores(rule: Rule, view: RunView, answers: Answers) -> Rule:
    """`rule` with a record of what gave the answers: which head, and whether in any wording."""
    head = view.head.fingerprint if view.head and view.is_taught(answers.name) else None
    return rule.model_copy(update={"head": head, "any_wording": bool(answers.has_own_wording.any())})
