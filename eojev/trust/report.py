"""An evaluation as one HTML file."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from d3_runtime import DecisionError
from eojev.core.units import area_unit
from eojev.export.pages import image_url, write_page
from eojev.export.picture import draw
from eojev.overlays.view import RunView
from eojev.sources.inputs import SourceLike
from eojev.stats.metrics import Metrics
from eojev.store.reopening import Reopened
from eojev.tasks.options import option_names
from eojev.trust.answers import Answers
from eojev.trust.charts import charts_of
from eojev.trust.findings import ClassFigures, Findings
from eojev.trust.metric_lines import metric_lines
from eojev.trust.verdict import verdict_on

log = logging.getLogger(__name__)

MISTAKES_SHOWN = 12
LONGEST_SIDE = 256


def write_report(
    path: Path,
    view: RunView,
    metrics: Mapping[str, Metrics],
    findings: Sequence[Findings],
    moved_to: SourceLike | None,
) -> None:
    try:
        imagery = view.reopened(moved_to)
    except DecisionError as error:
        log.warning("The report shows no chips (%s). --source says where the imagery is now.", error)
        imagery = None
    sections = [_section(each, metrics[each.judged.name], imagery) for each in findings]
    models = " and ".join(dict.fromkeys(str(each) for each in view.manifest.models if each))
    write_page("report.html", path, run=view.title, model=models or "none", sections=sections)


def _section(findings: Findings, metrics: Metrics, imagery: Reopened | None) -> dict[str, Any]:
    view, answers = findings.view, findings.judged
    total_title, totals = _totals(findings.classes)
    return {
        "name": answers.name,
        "question": answers.question,
        "verdict": verdict_on(findings, metrics),
        "map": draw(view, [answers.name]).data_url(),
        "is_judged": view.is_judged(answers.name),
        "total_title": total_title,
        "classes": [(figures, *total) for figures, total in zip(findings.classes, totals, strict=True)],
        "answered_by": answers.listed("answered_by"),
        "lines": list(metric_lines(metrics, answers.question)),
        "charts": [(title, figure.data_url()) for title, figure in charts_of(answers).items()],
        "mistakes": _mistakes(answers, imagery),
    }


def _totals(classes: Sequence[ClassFigures]) -> tuple[str | None, list[tuple[str, str]]]:
    """A title, and each class's estimate and interval: of its area or, where chips have none, of its chips."""
    if not (classes and classes[0].totals):
        return None, [("", "")] * len(classes)
    title, measure, divisor, decimals = "True chips, estimated", "chips", 1.0, 0
    if "area_m2" in classes[0].totals:
        unit, divisor = area_unit(sum(each.totals["area_m2"]["estimate"] for each in classes))
        title, measure, decimals = f"True area, estimated ({unit})", "area_m2", 1
    shown = [
        {key: f"{value / divisor:,.{decimals}f}" for key, value in each.totals[measure].items()} for each in classes
    ]
    return title, [(each["estimate"], f"{each['low']} to {each['high']}") for each in shown]


def _mistakes(answers: Answers, imagery: Reopened | None) -> list[dict[str, Any]]:
    """The surest wrong answers or, of a number, the farthest."""
    question = answers.question
    if question.number:
        badness = np.abs(answers.column("value") - answers.truth())
    else:
        badness = np.where(answers.is_right(), 0, answers.column("probability"))
    worst = np.argsort(-badness, kind="stable")[: min(MISTAKES_SHOWN, np.count_nonzero(badness))]
    names = dict(zip(question.keys, option_names(question), strict=True))
    mistakes = []
    for row in answers.rows.take(worst).to_pylist():
        if question.number:
            answer = f"{row['value']:.4g} {question.number.unit} ({row['calibration']})"
            label = f"{float(row['label']):.4g} {question.number.unit}"
        else:
            answer = f"{names.get(row['answer'], row['answer'])} ({row['probability']:.0%})"
            label = names.get(row["label"], row["label"])
        mistakes.append({"id": row["id"], "answer": answer, "label": label, "images": _images(row, imagery)})
    return mistakes


def _images(row: Mapping[str, Any], imagery: Reopened | None) -> list[str]:
    """None unless they are still those that the run saw."""
    if imagery is None:
        return []
    chip = imagery.source.read(row["chip"])
    if not imagery.is_of_the_run(chip, row):
        return []
    return [image_url(image, LONGEST_SIDE) for image in chip.images_to_label]
