"""What an audit in progress can accept, and whether to go on."""

from typing import TYPE_CHECKING

from eojev.labelling.cards import Json
from eojev.overlays import statements
from eojev.overlays.policy import Policy
from eojev.overlays.rule import Rule
from eojev.workbench.journal import Target

if TYPE_CHECKING:
    from eojev.trust.calibrator import Audit, Calibrator

LABELS_AHEAD = (100, 200, 400, 800)  # The share that is accepted grows in steps, so one look ahead is too few.
WORTHWHILE_GAIN = 0.02 / 100  # of the run, for each further label
FEWEST_LABELS_TO_GIVE_UP = 40
STEADY_MARGIN_MISSES = 10  # An interval's margin is set by the labels that it misses, so it needs some.

NO_LABELS_YET: Json = {"labels": 0, "coverage": 0, "state": "go on", "advice": "Label the chips as they come."}


def meter_of(calibrator: "Calibrator", audit: "Audit", policy: Policy, target: Target) -> Json:
    rule = policy.rules[audit.answers.name]
    if not rule.certified:
        return _short_of_the_target(rule, target)
    if audit.answers.question.number:
        return _of_a_number(rule, target)
    for more, coverage in calibrator.coverages_after(audit, LABELS_AHEAD, target.max_error, target.confidence):
        gain = (coverage - rule.coverage) / more
        # A further label must also save the analyst more than the one label that it costs.
        if gain >= WORTHWHILE_GAIN and gain * len(audit.sample) > 1:
            return _meter(rule, "certified", f"Certified. Go on: about {more} more labels would accept {coverage:.0%}.")
    return _meter(rule, "stop", "Certified. You can stop: more labels would add little.")


def _short_of_the_target(rule: Rule, target: Target) -> Json:
    if rule.more_would_help:
        return _meter(rule, "go on", f"Go on: it takes about {rule.more_labels:,} more labels.")
    if rule.errors and rule.labels < FEWEST_LABELS_TO_GIVE_UP:
        return _meter(rule, "go on", "Go on: it is too early to tell.")
    why = "too many answers are wrong" if rule.errors else "the run has too few chips"
    advice = f"More labels will hardly certify {statements.percent(target.max_error)}, since {why}."
    meter = _meter(rule, "give up", f"{advice} Teach again, or allow more error.")
    return meter | {"offer": rule.offer and rule.offer.model_dump()}


def _of_a_number(rule: Rule, target: Target) -> Json:
    missing = round(STEADY_MARGIN_MISSES / target.max_error) - rule.labels
    if missing > 0:
        return _meter(rule, "certified", f"Certified. Go on: {missing:,} more labels make the intervals steadier.")
    return _meter(rule, "stop", "The intervals are certified. You can stop.")


def _meter(rule: Rule, state: str, advice: str) -> Json:
    return {"labels": rule.labels, "coverage": rule.coverage, "state": state, "advice": advice}
