"""What a policy says of itself, in words."""

from collections.abc import Iterator

from eojev.overlays.rule import Rule
from eojev.tasks.options import option_names
from eojev.tasks.questions import TaskQuestion

UNCERTIFIED = "an uncertified threshold"
NOT_CERTIFIED = "could not be certified"
CARRIED_OVER = "the policy is carried over from other chips, and unaudited here"
GAIN_THE_CHECK = (
    "This policy does not hold back imagery that is unlike the audit's. "
    "To gain that check, run `eojev calibrate` again with the same labels."
)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def guarantee(max_error: float, confidence: float) -> str:
    return f"at most {percent(max_error)} wrong, with {percent(confidence)} confidence"


def guarantee_for_unnamed_chips(max_error: float, confidence: float) -> str:
    return f"{guarantee(max_error, confidence)}, if this is the audited run; else carried over and unaudited"


def of_threshold(rule: Rule) -> str:
    return f"uncertified threshold {rule.threshold:g}. It accepts {rule.coverage:.0%}, with no bound on the error."


def of_audit(rule: Rule, question: TaskQuestion, max_error: float, confidence: float) -> str:
    if rule.margin is not None:
        change = f"{'wider' if rule.margin >= 0 else 'narrower'} by {abs(rule.margin):.3g} at each end"
        misses = f"On average at most {percent(max_error)} will miss."
        return f"conformal intervals from {rule.labels:,} labels, {change}. {misses}"
    sentences = _of_success(rule, max_error, confidence) if rule.certified else _of_failure(rule, max_error)
    return " ".join([*sentences, *_of_weak_classes(rule, question)])


def _of_success(rule: Rule, max_error: float, confidence: float) -> Iterator[str]:
    temperature = "" if rule.audited else f" at temperature {rule.temperature:.2f}"
    yield f"accepts about {rule.coverage:.0%} of the answers."
    yield (
        f"With {percent(confidence)} confidence, at most {percent(max_error)} of those are wrong ({rule.errors:,} of "
        f"{rule.accepted_labels:,} accepted labels were; threshold {_below_one(rule.threshold or 0)}{temperature})."
    )


def _of_failure(rule: Rule, max_error: float) -> Iterator[str]:
    yield f"cannot certify an error of {percent(max_error)} from {rule.labels:,} labels, so nothing is accepted."
    if rule.more_would_help:
        yield f"It takes about {rule.more_labels:,} more random labels."
    elif not rule.errors:
        yield "No label is wrong, but the run has too few chips for that target."
    else:
        yield "More labels will hardly help, since too many answers are wrong: teach a head, or allow more error."
    if offer := rule.offer:
        yield (
            f"These labels could certify {percent(offer.max_error)} (--max-error {offer.max_error:g}), "
            f"for {offer.coverage:.0%} of the answers."
        )


def _of_weak_classes(rule: Rule, question: TaskQuestion) -> Iterator[str]:
    if rule.ruled_out:
        names = dict(zip(question.keys, option_names(question), strict=True))
        yield f"Mostly wrong in the audit, and never accepted: {', '.join(names[key] for key in rule.ruled_out)}."


def _below_one(threshold: float) -> str:
    """With four decimals, or as many more as keep it from looking like certainty."""
    decimals = next((count for count in range(4, 12) if round(threshold, count) < 1), 4)
    return f"{threshold:.{decimals}f}"
