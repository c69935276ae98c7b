"""`eojev.calibrate`"""

import logging

import numpy as np

from eojev.core.errors import InputError
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.binding import Binding
from eojev.overlays.policy import Policy, Population
from eojev.overlays.rule import Rule
from eojev.overlays.view import overlay
from eojev.results.opening import RunLike, open_run
from eojev.trust.answers import Answers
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
) -> Policy:
    """Certify, for each labelled question, which answers can be accepted. It needs no model.

    Args:
        run: Results, or a run's folder.
        labels: A random audit: a file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. The default
            is the run's own labels.
        max_error: The largest share of the accepted answers that may be wrong. A number gets a conformal interval
            that misses at most this often.
        confidence: The chance that the promise holds.
        threshold: Accept the answers that are at least this probable. It needs no labels, and certifies nothing.
        assume_random: Take labels that do not say how they were drawn for a random sample.
    """
    if not (0 < max_error < 1 and 0 < confidence < 1 and 0 <= (threshold or 0) <= 1):
        raise InputError("the error, the confidence and a threshold are shares between 0 and 1, such as 0.1 for 10%")
    view = open_run(run)
    if view.manifest.escalation:
        raise InputError("a cascade mixes two kinds of scores; calibrate on a run without --escalate")
    if threshold is None:
        view.refuse_unfinished()
    if view.policy and any(rule.margin for rule in view.policy.rules.values()):
        view = overlay(view, view.head, None, view.labels)  # A margin is added only once.
    table = relabelled(view, labels)
    rules = {}
    for name, question in view.questions.items():
        answers = Answers.to_judge(table, name, question, view.head)
        head = view.head if view.head and name in view.head.questions else None
        if head:
            answers = answers.where(~answers.has_own_wording)
        if threshold is None:
            rule = _audited_rule(answers, max_error, confidence, assume_random)
        elif question.number or not len(answers.rows):
            rule = None
        else:
            rule = fixed_rule(answers.probabilities(), threshold)
        if rule:
            scope = {"head": head.fingerprint if head else None, "any_wording": bool(answers.has_own_wording.any())}
            rules[name] = rule.model_copy(update=scope)
    if not rules:
        raise InputError(
            "no answer of this run has a label; draw some with `eojev review --random N`, and give --labels"
        )
    binding = Binding.of(view.manifest, rules)
    if threshold is not None:
        return Policy(rules=rules, binding=binding)
    population = Population.of(view.manifest)
    return Policy(max_error=max_error, confidence=confidence, rules=rules, binding=binding, population=population)


def _audited_rule(answers: Answers, max_error: float, confidence: float, assume_random: bool) -> Rule | None:
    name = answers.name
    if answers.trained_labels:
        log.info("%s: %d labelled chips trained the head, so they cannot certify it.", name, answers.trained_labels)
    elif not answers.is_labelled.any():
        log.warning("%s has no labelled answers, so the policy leaves it out.", name)
        return None
    audit = answers.audit(assume_random)
    truth = answers.truth()[audit]
    if unclear := np.isnan(truth).sum():
        log.warning('%s: %d chips labelled "can\'t tell" count as errors.', name, unclear)
    if answers.question.number:
        return conformal_rule(answers.column("low")[audit], answers.column("high")[audit], truth, max_error)
    return threshold_rule(answers.probabilities(), audit, truth, max_error, confidence)
