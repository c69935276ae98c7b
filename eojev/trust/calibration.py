"""`eojev.calibrate`"""

import logging
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.labels.reading import LabelsLike, relabelled
from eojev.overlays.binding import Binding
from eojev.overlays.policy import Policy
from eojev.overlays.view import RunView
from eojev.results.opening import RunLike, open_run
from eojev.trust.calibrator import Audit, Calibrator, for_its_scores, judged_answers
from eojev.trust.rules import fixed_rule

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
    calibrator = Calibrator.of(view, hold_back)
    audits = calibrator.audits(relabelled(calibrator.view, labels, assume_random), assume_random)
    if not audits:
        raise InputError(
            "no answer of this run has a label; draw some with `eojev review --random N`, and give --labels"
        )
    for audit in audits:
        _remark_on(audit)
    policy = calibrator.policy(audits, max_error, confidence)
    for name in view.questions:
        if name not in policy.rules:
            log.warning("%s has no labelled answers, so the policy leaves it out.", name)
    return policy


def _remark_on(audit: Audit) -> None:
    answers = audit.answers
    if count := answers.trained_labels:
        log.info("%s: %d labelled chips trained the head or overlap those, and cannot certify it.", answers.name, count)
    if audit.failed:
        log.warning("%s: %d chips had failed, so the audit does not cover them.", answers.name, len(audit.failed))
    if unclear := np.isnan(answers.truth()[audit.sample]).sum():
        log.warning('%s: %d chips labelled "can\'t tell" count as errors.', answers.name, unclear)


def _fixed_policy(view: RunView, threshold: float) -> Policy:
    rules = {}
    for answers in judged_answers(view, view.table):
        if not len(answers.rows):  # All are training chips, and there is no audit for those to bias.
            answers = replace(answers, rows=answers.trained.filter(pc.field("answer").is_valid()))
        if len(answers.rows) and not answers.question.number:
            rules[answers.name] = for_its_scores(fixed_rule(answers.probabilities(), threshold), view, answers)
    if not rules:
        raise InputError("the run has no answers that a threshold could accept")
    return Policy(rules=rules, binding=Binding.of(view.manifest, view.table, rules), cascade=view.manifest.cascade)
