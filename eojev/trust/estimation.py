"""`eojev.estimate`"""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.errors import InputError
from eojev.labels import CANT_TELL, LabelsLike, relabelled
from eojev.options import option_names
from eojev.results import Results, RunLike, open_run
from eojev.table import option_numbers
from eojev.trust.sample import Answers, truth_of
from eojev.trust.totals import Total, class_totals, number_total

log = logging.getLogger(__name__)

FEWEST_NUMBERS = 5


def estimate(
    run: RunLike, labels: LabelsLike | None = None, *, confidence: float = 0.95, assume_random: bool = False
) -> dict[str, dict[str, Any]]:
    """For each question with a random audit: chips and areas by class, or a number's mean and total.

    Each figure is `{"mapped", "estimate", "low", "high"}`: what the answers say, and what the audit makes of that.
    """
    if not 0 < confidence < 1:
        raise InputError("the confidence is a share between 0 and 1, such as 0.95")
    results = open_run(run)
    results.refuse_unfinished()
    table, estimates = relabelled(results, labels), {}
    for name, question in results.questions.items():
        answers = Answers.of(table, name, question, results.head, for_totals=True)
        if not answers.is_labelled.any():
            continue
        if answers.is_own.any():
            log.warning("%s has no totals, since its rows word it in their own ways.", name)
            continue
        audit = answers.audit(assume_random)
        figures = (_of_number if question.number else _of_classes)(
            answers, audit, _taught(answers, results), confidence
        )
        if (
            question.number
            and not question.number.per_area()
            and any(s.stride != s.tile for s in results.manifest.scenes)
        ):
            log.warning("%s has a mean but no total, since overlapping tiles would count things twice.", name)
            figures = {key: value for key, value in figures.items() if not key.startswith("total")}
        estimates[name] = {"labels": int(audit.sum()), "chips": len(audit) + len(answers.trained), **figures}
    if not estimates:
        raise InputError("no chip that can be counted has a label; draw some with `eojev review --random N`")
    if skipped := {status: count for status, count in results.statuses().items() if status != "ok"}:
        log.warning("The totals leave out %s chips.", " and ".join(f"{n:,} {status}" for status, n in skipped.items()))
    return estimates


def _of_classes(answers: Answers, audit: np.ndarray, taught: np.ndarray, confidence: float) -> dict[str, Any]:
    question, truth = answers.question, answers.truth()[audit]
    names = option_names(question) + [CANT_TELL] * bool(np.isnan(truth).any())
    truth = np.nan_to_num(truth, nan=len(question.keys)).astype(int)
    predicted, fitted = (option_numbers(rows["answer"], question) for rows in (answers.rows, answers.trained))
    classes: dict[str, dict[str, Any]] = {name: {} for name in names}
    for measure, (weights, known) in _weights(answers).items():
        totals = class_totals(weights, predicted, audit, truth, len(names), confidence)
        for at, (name, total) in enumerate(zip(names, totals, strict=True)):
            mapped = weights[predicted == at].sum() + known[fitted == at].sum()
            classes[name][measure] = _figure(mapped, total, known[taught == at].sum())
    return {"classes": classes}


def _of_number(answers: Answers, audit: np.ndarray, taught: np.ndarray, confidence: float) -> dict[str, Any]:
    quantity, truth = answers.question.number, answers.truth()
    assert quantity
    if unclear := np.isnan(truth[audit]).sum():
        log.warning(
            '%s: %d chips labelled "can\'t tell" are left out, which may bias the total.', answers.name, unclear
        )
    audit = audit & ~np.isnan(truth)
    if audit.sum() < FEWEST_NUMBERS and not audit.all():
        raise InputError(f"a total of {answers.name!r} takes at least {FEWEST_NUMBERS} random labels")
    predicted, fitted = (rows["value"].fill_null(0).to_numpy() for rows in (answers.rows, answers.trained))
    by_measure, density = _weights(answers), quantity.per_area()
    weights, known = by_measure.get("area_m2" if density else "chips", by_measure["chips"])
    total = number_total(weights, predicted, audit, truth[audit], quantity, confidence)
    figure = _figure(weights @ predicted + known @ fitted, total, known @ taught)
    whole = weights.sum() + known.sum()
    found = {"mean": {key: value / whole for key, value in figure.items()}, "mean_unit": quantity.unit}
    found["calibration"] = " and ".join(answers.rows["calibration"].drop_null().unique().to_pylist())
    if not density and quantity.is_ratio:
        return found
    if not density:
        return found | {"total": figure, "total_unit": quantity.unit}
    if "area_m2" not in by_measure:
        log.warning("%s has a mean but no total, since imagery with no CRS has no area.", answers.name)
        return found
    return found | {"total": {key: value / density[1] for key, value in figure.items()}, "total_unit": density[0]}


def _taught(answers: Answers, results: Results) -> np.ndarray:
    """The labels that the head learned, for the chips that trained it. They are known, so they are not estimated."""
    if not len(answers.trained) or not results.head:
        return np.array([])
    head = results.head.questions[answers.name]
    found = pc.index_in(answers.trained["digest"], pa.array(head.digests)).to_numpy()
    current = truth_of(answers.trained, answers.question)
    return np.where(np.isnan(current), head.targets[found], current)


def _weights(answers: Answers) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """What to add up, for the chips to estimate and for those that trained the head."""
    tables = (answers.rows, answers.trained)
    weights = {"chips": (np.ones(len(tables[0])), np.ones(len(tables[1])))}
    if not any(rows["area_m2"].null_count for rows in tables) and pc.sum(tables[0]["area_m2"]).as_py():
        weights["area_m2"] = (tables[0]["area_m2"].to_numpy(), tables[1]["area_m2"].to_numpy())
    return weights


def _figure(mapped: float, total: Total, known: float) -> dict[str, float]:
    return {"mapped": float(mapped), **{key: float(value + known) for key, value in total._asdict().items()}}
