"""The opening of a report: whether the map can be used, in plain words."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import pyarrow.compute as pc

from eojev.core.names import counted
from eojev.core.units import area_unit
from eojev.overlays import statements
from eojev.overlays.binding import describe_range
from eojev.overlays.policy import Policy
from eojev.stats.metrics import Metrics
from eojev.trust.findings import FEWEST_LABELS_TO_JUDGE, ClassFigures, Findings, Share

MOST_CLASSES_NAMED = 8
TO_CERTIFY = "To certify it, label a random sample with `eojev review --random`, then run `calibrate` and `apply`."


class Verdict(NamedTuple):
    standing: Literal["certified", "uncertified"]
    headline: str
    facts: dict[str, str]  # by their titles
    warning: str | None


def verdict_on(findings: Findings, metrics: Metrics) -> Verdict:
    view, name = findings.view, findings.judged.name
    policy = view.policy if view.policy and name in view.policy.rules else None
    is_certified = (
        policy is not None and policy.rules[name].certified and policy.is_audited(name, view.table, view.manifest)
    )
    facts = {"Mapped": _what_was_mapped(findings), "Imagery": _imagery(findings, policy, is_certified)}
    if findings.judged.question.number:
        headline = _number_headline(findings, metrics, policy if is_certified else None)
        facts |= dict(_number_facts(findings, metrics))
    else:
        headline = _headline(findings, policy, is_certified)
        facts |= dict(_class_facts(findings, policy))
    if policy is None:
        facts["Next step"] = TO_CERTIFY
    warning = None
    if why := findings.why_not_random:
        warning = (
            f"The labels of this report were not drawn at random: {why}. "
            "Its accuracy figures describe the labelled chips, and may not hold for the map."
        )
    return Verdict("certified" if is_certified else "uncertified", headline, facts, warning)


def _headline(findings: Findings, policy: Policy | None, is_certified: bool) -> str:
    name = findings.judged.name
    if policy is None:
        return "This map is not certified. No answer has been accepted for use without a person's check."
    accepted = f"{findings.accepted} of the answers are accepted"
    if policy.max_error is None or policy.confidence is None:
        return f"This map is not certified. {accepted} by a plain threshold, with no bound on their error."
    if not policy.rules[name].certified:
        return f"This map is not certified. The audit {policy.describe(name)}"
    if is_certified:
        error, confidence = statements.percent(policy.max_error), statements.percent(policy.confidence)
        return f"{accepted} and can be used. With {confidence} confidence, at most {error} of those are wrong."
    if policy.rules[name].audited is None:
        return (
            f"{accepted}, by a policy that does not record which imagery was audited. Unless it was this, the policy "
            "is carried over and unaudited. Calibrate again to get a certificate."
        )
    return f"This map is not certified. {accepted}, but {statements.CARRIED_OVER}."


def _number_headline(findings: Findings, metrics: Metrics, certified_by: Policy | None) -> str:
    off_by = f"The values are off by {_in_unit(findings, metrics['mae'])} on average."
    if certified_by and certified_by.max_error:
        misses = statements.percent(certified_by.max_error)
        return f"{off_by} The conformal intervals are audited: on average, at most {misses} miss the true value."
    return f"This map is not certified. {off_by}"


def _what_was_mapped(findings: Findings) -> str:
    rows, view = findings.answered, findings.view
    mapped = counted(len(rows), "chip")
    if sizes := view.manifest.chip_sizes:
        mapped += f" of {describe_range(min(sizes), max(sizes))} m"
    if area := pc.sum(rows["area_m2"]).as_py():
        unit, square_metres = area_unit(area)
        mapped += f", covering {area / square_metres:,.0f} {unit}"
    if others := view.manifest.chips - len(rows):
        mapped += f". {others:,} more have no answer"
    return f"{mapped}."


def _imagery(findings: Findings, policy: Policy | None, is_certified: bool) -> str:
    imagery = findings.view.manifest.describe_imagery()
    if is_certified:
        return f"{imagery}. The guarantee is for this imagery alone, and not for another date or area."
    if policy and policy.population and policy.rules[findings.judged.name].certified:
        return f"{imagery}. The policy is carried over from an audit of {policy.population.imagery}."
    return f"{imagery}."


def _class_facts(findings: Findings, policy: Policy | None) -> Iterator[tuple[str, str]]:
    judged = findings.judged
    if reasons := findings.view.review_reasons(judged.name):
        listed = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        done = f" {findings.settled_by_a_label:,} of them have a label already." if findings.settled_by_a_label else ""
        yield "For an analyst", f"{counted(sum(reasons.values()), 'chip')}: {listed}.{done}"
    checked = f"Of {counted(len(judged.rows), 'labelled chip')}, {Share.of(judged.is_right())} were answered rightly."
    wrong = findings.wrong_when_accepted
    if policy and wrong.among:
        checked += f" Of the {wrong.among:,} that are accepted, {wrong.hits:,} ({wrong}) are wrong."
    yield "Checked", checked
    if not findings.classes:
        return
    weak = [f"{each.name} ({_weakness(each)})" for each in findings.classes if each.is_weak]
    yield "Weak classes", f"{_some(weak)}." if weak else "None was found."
    if few := [each.name for each in findings.classes if each.precision.among < FEWEST_LABELS_TO_JUDGE]:
        yield "Too few labels to judge", f"{_some(few)}."


def _weakness(figures: ClassFigures) -> str:
    if figures.is_ruled_out:
        return "mostly wrong, so never accepted"
    faults = []
    if figures.precision.is_weak:
        faults.append(f"only {figures.precision} of these answers are right")
    if figures.recall.is_weak:
        faults.append(f"the map finds only {figures.recall} of it")
    return ", and ".join(faults)


def _number_facts(findings: Findings, metrics: Metrics) -> Iterator[tuple[str, str]]:
    marks = findings.view.distinct("calibration", findings.judged.name)
    yield "Intervals", "; ".join(f"{mark} ({counted(count, 'chip')})" for mark, count in marks.items()) + "."
    labelled = counted(len(findings.judged.rows), "labelled chip")
    yield "Checked", f"Of {labelled}, {metrics['interval_coverage']:.0%} lie within their intervals."
    for key in ("mean", "total"):
        if figure := findings.totals.get(key):
            estimate, low, high = (f"{figure[part]:,.1f}" for part in ("estimate", "low", "high"))
            interval = f", with 95% confidence from {low} to {high}" if low != high else ""
            yield key.title(), f"{estimate} {findings.totals[f'{key}_unit']}{interval}."


def _in_unit(findings: Findings, value: object) -> str:
    quantity = findings.judged.question.number
    return f"{value:,.3g} {quantity.unit if quantity else ''}".strip()


def _some(names: list[str]) -> str:
    more = len(names) - MOST_CLASSES_NAMED
    return "; ".join(names[:MOST_CLASSES_NAMED]) + (f"; and {more} more in the table" if more > 0 else "")
