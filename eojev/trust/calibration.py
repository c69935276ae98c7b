"""`eojev.calibrate`"""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.binding import Binding
from eojev.overlays.policy import Policy
from eojev.overlays.population import AuditedChips, Population, digest_of_chips
from eojev.overlays.rule import Rule
from eojev.overlays.scope import Scope
from eojev.overlays.verdicts import any_doubt, chip_doubts
from eojev.overlays.view import RunView, overlay
from eojev.results.opening import RunLike, open_run
from eojev.store.table import of_question, option_numbers
from eojev.trust.answers import Answers
from eojev.trust.audit import mended_since, random_sample, refuse_a_lopsided_sample
from eojev.trust.rules import conformal_rule, fixed_rule, threshold_rule

log = logging.getLogger(__name__)


def calibrate(
    run: RunLike,
    labels: LabelsLike | None = None,
    *,
    max_error: float = 0.1,
    confidence: float = 0.9,
    threshold: float | None = None,
    assume_random: bool = False,
    hold_back: bool = True,
) -> Policy:
    """Certify, for each labelled question, which answers can be accepted. It needs no model.

    It may be called again whenever the audit has grown, and the audit may stop as soon as it is certified.

    Args:
        run: Results, or a run's folder.
        labels: A random audit: a file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default
            is the run's own labels.
        max_error: The largest share of the accepted answers that may be wrong. A number gets a conformal interval
            that misses at most this often.
        confidence: The chance that the promise holds.
        threshold: Accept the answers that are at least this probable. It needs no labels, and certifies nothing.
        assume_random: Take labels that do not say how they were drawn for a random sample.
        hold_back: Accept no chip that is unlike the run's, such as a cloud, the open sea or a sliver.
    """
    if not (0 < max_error < 1 and 0 < confidence < 1 and 0 <= (threshold or 0) <= 1):
        raise InputError("the error, the confidence and a threshold are shares between 0 and 1, such as 0.1 for 10%")
    view = open_run(run)
    if view.manifest.has_fixed_overlays:
        raise InputError("a cascade mixes two kinds of scores; calibrate on a run without --escalate")
    view.refuse_a_lost_head()
    if threshold is not None:
        return _fixed_policy(view, threshold)
    view.refuse_unfinished()
    if view.policy and any(rule.margin for rule in view.policy.rules.values()):
        view = overlay(view, view.head, None, view.labels)  # A margin is added only once.
    table = relabelled(view, labels, assume_random)
    audits = [Audit.of(view, answers, assume_random) for answers in _judged(view, table) if _has_labels(answers)]
    if not audits:
        raise InputError(
            "no answer of this run has a label; draw some with `eojev review --random N`, and give --labels"
        )

    binding = Binding.of(view.manifest, table, [audit.answers.name for audit in audits])
    usable = table.select(["chip", "valid_fraction", "chip_metres"]).filter(pc.equal(table["status"], "ok"))
    scope = Scope.of(usable, view.parts.features, view.head) if hold_back else None
    doubts = chip_doubts(usable, view.parts.features, binding, scope, view.manifest.source.min_valid)
    held_back = usable["chip"].to_numpy()[any_doubt(doubts)]
    return Policy(
        max_error=max_error,
        confidence=confidence,
        rules={audit.answers.name: _audited_rule(view, audit, held_back, max_error, confidence) for audit in audits},
        binding=binding,
        population=Population.of(view.manifest),
        scope=scope,
        cascade=view.manifest.cascade,
    )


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
        if len(failed):
            log.warning("%s: %d chips had failed, so the audit does not cover them.", answers.name, len(failed))
        answers, sample = answers.where(~is_missed), sample[~is_missed]
        refuse_a_lopsided_sample(answers, sample, view)
        return cls(answers, sample, failed.tolist())


def _fixed_policy(view: RunView, threshold: float) -> Policy:
    rules = {}
    for answers in _judged(view, view.table):
        if not len(answers.rows):  # All are training chips, and there is no audit for those to bias.
            answers = replace(answers, rows=answers.trained.filter(pc.field("answer").is_valid()))
        if len(answers.rows) and not answers.question.number:
            rules[answers.name] = _for_its_scores(fixed_rule(answers.probabilities(), threshold), view, answers)
    if not rules:
        raise InputError("the run has no answers that a threshold could accept")
    return Policy(rules=rules, binding=Binding.of(view.manifest, view.table, rules), cascade=view.manifest.cascade)


def _judged(view: RunView, table: pa.Table) -> list[Answers]:
    """For each question. A head answers only the rows that have the run's wording."""
    found = []
    for name in view.questions:
        answers = Answers.to_judge(view, table, name)
        found.append(answers.where(~answers.has_own_wording) if view.is_taught(name) else answers)
    return found


def _has_labels(answers: Answers) -> bool:
    if count := answers.trained_labels:
        log.info("%s: %d labelled chips trained the head or overlap those, and cannot certify it.", answers.name, count)
    elif not answers.is_labelled.any():
        log.warning("%s has no labelled answers, so the policy leaves it out.", answers.name)
        return False
    return True


def _audited_rule(view: RunView, audit: Audit, held_back: np.ndarray, max_error: float, confidence: float) -> Rule:
    answers, truth = audit.answers, audit.answers.truth()
    if unclear := np.isnan(truth[audit.sample]).sum():
        log.warning('%s: %d chips labelled "can\'t tell" count as errors.', answers.name, unclear)
    is_held_back = np.isin(answers.column("chip"), held_back)
    if answers.question.number:
        tested = audit.sample & ~is_held_back
        rule = conformal_rule(answers.column("low")[tested], answers.column("high")[tested], truth[tested], max_error)
    else:
        keys = answers.question.keys if answers.shares_options else None
        rule = threshold_rule(answers.probabilities(), is_held_back, audit.sample, truth, keys, max_error, confidence)
    learned = _learned_chips(answers, view)
    near_training = np.union1d(answers.trained["chip"], answers.near_training["chip"])
    audited = AuditedChips(
        digest=digest_of_chips(of_question(view.table, answers.name), view.manifest, audit.failed),
        accepted=round(rule.coverage * len(answers.rows)) + len(learned),
        failed=audit.failed,
        near_training=np.setdiff1d(near_training, learned).tolist(),
    )
    return _for_its_scores(rule, view, answers).model_copy(update={"audited": audited})


def _learned_chips(answers: Answers, view: RunView) -> np.ndarray:
    """The training chips that the head answers as it was taught to. Accepting those adds no error."""
    if not (view.head and view.is_taught(answers.name)) or answers.question.number:
        return np.array([], int)
    given = option_numbers(answers.trained["answer"], answers.question)
    return answers.trained["chip"].to_numpy()[given == answers.taught_truth(view.head)]


def _for_its_scores(rule: Rule, view: RunView, answers: Answers) -> Rule:
    head = view.head.fingerprint if view.head and view.is_taught(answers.name) else None
    return rule.model_copy(update={"head": head, "any_wording": bool(answers.has_own_wording.any())})
