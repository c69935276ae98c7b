"""`eojev.calibrate`"""

import logging
import math

import numpy as np

from eojev.binding import Binding
from eojev.errors import InputError
from eojev.jobs.applied import rebuild
from eojev.labels import LabelsLike, relabelled
from eojev.results import RunLike, open_run
from eojev.trust.policy import Policy, Rule
from eojev.trust.sample import Answers
from eojev.trust.temperature import fit_temperature, logits_of, top_probability
from eojev.trust.threshold import certify, more_labels_needed

log = logging.getLogger(__name__)

TEMPERATURE_SHARE = 0.2
FEWEST_FOR_A_TEMPERATURE = 100  # With fewer labels, the threshold needs them all.
MOST_FOR_A_TEMPERATURE = 2_000


def calibrate(
    run: RunLike,
    labels: LabelsLike | None = None,
    *,
    max_error: float = 0.1,
    confidence: float = 0.9,
    threshold: float | None = None,
    assume_random: bool = False,
) -> Policy:
    """Certify, for each labelled question, that at most `max_error` of the accepted answers are wrong.

    A number gets a conformal interval that misses at most that often. With `threshold`, no labels are needed: answers
    at least that probable are accepted, and the policy is uncertified.
    """
    if not (0 < max_error < 1 and 0 < confidence < 1 and 0 <= (threshold or 0) <= 1):
        raise InputError("the error, the confidence and a threshold are shares between 0 and 1, such as 0.1 for 10%")
    results = open_run(run)
    if results.manifest.escalation:
        raise InputError("a cascade mixes two kinds of scores; calibrate on a run without --escalate")
    if threshold is None:
        results.refuse_unfinished()
    if results.policy and any(rule.margin for rule in results.policy.rules.values()):
        results = rebuild(results.folder, results.manifest, with_policy=False)  # A margin is added only once.
    table, head = relabelled(results, labels), results.head
    rules = {}
    for name, question in results.questions.items():
        answers = Answers.of(table, name, question, head)
        by_head = bool(head and name in head.questions)
        answers = answers.where(~answers.is_own) if by_head else answers
        if threshold is not None:
            if question.number or not len(answers.rows):
                continue
            rule = Rule(threshold=threshold)
            rule.coverage = float(rule.accepts(answers.probabilities()).mean())
        elif not answers.is_labelled.any() and answers.trained["label"].null_count == len(answers.trained):
            log.warning("%s has no labelled answers, so the policy leaves it out.", name)
            continue
        else:
            if trained := len(answers.trained) - answers.trained["label"].null_count:
                log.info("%s: %d labelled chips trained the head, so they cannot certify it.", name, trained)
            audit = answers.audit(assume_random)
            truth = answers.truth()[audit]
            if unclear := np.isnan(truth).sum():
                log.warning('%s: %d chips labelled "can\'t tell" count as errors.', name, unclear)
            if question.number:
                low, high = (answers.rows[column].to_numpy()[audit] for column in ("low", "high"))
                rule = conformal_rule(low, high, truth, max_error)
            else:
                rule = threshold_rule(answers.probabilities(), audit, truth, max_error, confidence)
        rule.head = head.fingerprint if head and by_head else None
        rule.any_wording = bool(answers.is_own.any())
        rules[name] = rule
    if not rules:
        raise InputError(
            "no answer of this run has a label; draw some with `eojev review --random N`, and give --labels"
        )
    promise = (
        {"max_error": max_error, "confidence": confidence}
        if threshold is None
        else dict.fromkeys(["max_error", "confidence"])
    )
    return Policy(rules=rules, binding=Binding.of(results.manifest, rules), **promise)


def threshold_rule(
    probabilities: np.ndarray, audit: np.ndarray, truth: np.ndarray, max_error: float, confidence: float
) -> Rule:
    """`probabilities` are those of all chips, `audit` marks the random sample, and `truth` is its labels."""
    sample = np.flatnonzero(audit)
    # The temperature reorders answers, so it must not see the labels that test their order.
    spared = min(int(TEMPERATURE_SHARE * len(sample)), MOST_FOR_A_TEMPERATURE) * (
        len(sample) >= FEWEST_FOR_A_TEMPERATURE
    )
    fitting, testing = np.split(np.random.default_rng(0).permutation(len(sample)), [spared])
    fitting = fitting[~np.isnan(truth[fitting])]
    # No temperature can mend an answer that was ruled out, such as a class that the head never saw.
    fitting = fitting[probabilities[sample[fitting], truth[fitting].astype(int)] > 0]
    temperature = 1.0
    if len(fitting):
        temperature = fit_temperature(logits_of(probabilities[sample[fitting]]), truth[fitting].astype(int))
    scores = top_probability(probabilities, temperature)
    wrong = probabilities[sample[testing]].argmax(1) != truth[testing]
    evidence = (scores[sample[testing]], wrong, scores, max_error, confidence)
    rule = Rule(temperature=temperature, labels=len(sample))
    if certificate := certify(*evidence):
        rule.certified, rule.threshold = True, certificate.threshold
        rule.accepted_labels, rule.errors = certificate.accepted, certificate.errors
        rule.coverage = float(np.mean(scores >= certificate.threshold))
    else:
        more, rule.more_would_help = more_labels_needed(*evidence)
        total = len(testing) + more
        rule.more_labels = math.ceil(total / (1 - TEMPERATURE_SHARE * (total >= FEWEST_FOR_A_TEMPERATURE))) - len(
            sample
        )
    return rule


def conformal_rule(low: np.ndarray, high: np.ndarray, truth: np.ndarray, max_error: float) -> Rule:
    """Conformalised quantile regression: widen every interval by as much as most of the audit needed."""
    misses = np.sort(np.nan_to_num(np.maximum(low - truth, truth - high), nan=np.inf))
    rank = math.ceil((len(truth) + 1) * (1 - max_error) - 1e-9)
    if rank <= len(misses) and np.isfinite(misses[rank - 1]):
        return Rule(certified=True, margin=float(misses[rank - 1]), labels=len(truth))
    needed = math.ceil((np.isinf(misses).sum() + 1) / max_error - 1e-9) - 1
    return Rule(labels=len(truth), more_labels=max(1, needed - len(truth)))
