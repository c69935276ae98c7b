"""An evaluation as one HTML file."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from d3_runtime import DecisionError
from eojev.options import option_names
from eojev.pages import image_url, reopen_source, write_page
from eojev.sources import Source
from eojev.trust.charts import charts_of
from eojev.trust.sample import Answers

if TYPE_CHECKING:
    from eojev.trust.evaluation import Evaluation

log = logging.getLogger(__name__)

MISTAKES_SHOWN = 12


def write_report(evaluation: "Evaluation", path: Path, moved_to: Any) -> None:
    results = evaluation.results
    try:
        source = reopen_source(results.manifest, moved_to)
    except DecisionError as error:
        log.warning("The report shows no chips (%s). --source says where the imagery is now.", error)
        source = None
    sections = [
        {
            "name": name,
            "question": answers.question,
            "answered_by": " and ".join(answers.rows["answered_by"].unique().to_pylist()),
            "lines": list(evaluation.lines(name)),
            "charts": [(title, figure.data_url()) for title, figure in charts_of(answers)],
            "mistakes": _mistakes(answers, source),
        }
        for name, answers in evaluation.answers.items()
    ]
    write_page("report.html", path, run=results.path.resolve().name, model=results.manifest.model, sections=sections)


def _mistakes(answers: Answers, source: Source | None) -> list[dict[str, Any]]:
    """The surest wrong answers or, of a number, the farthest."""
    question = answers.question
    if question.number:
        badness = np.abs(answers.column("value") - answers.truth())
    else:
        badness = answers.column("probability") * ~answers.is_right()
    worst = np.argsort(-badness, kind="stable")[: min(MISTAKES_SHOWN, np.count_nonzero(badness))]
    names = dict(zip(question.keys, option_names(question), strict=True))
    mistakes = []
    for row in answers.rows.take(worst).to_pylist():
        if question.number:
            answer, label = f"{row['value']:.4g} ({row['calibration']})", f"{float(row['label']):.4g}"
        else:
            answer = f"{names.get(row['answer'], row['answer'])} ({row['probability']:.0%})"
            label = names.get(row["label"], row["label"])
        chip = source.read(row["chip"]) if source else None
        images = chip.images if chip and chip.digest == row["digest"] else ()
        mistakes.append(
            {"id": row["id"], "answer": answer, "label": label, "images": [image_url(i, 256) for i in images]}
        )
    return mistakes
