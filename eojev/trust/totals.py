"""One question's totals from its audit: the chips and area of each class, or a number's mean and total."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from eojev.core.errors import InputError, RunError
from eojev.labels.columns import CANT_TELL
from eojev.overlays.arrays import valid_shares
from eojev.overlays.view import RunView
from eojev.stats.totals import Total, class_totals, number_total
from eojev.store.manifest import Manifest
from eojev.store.table import option_numbers
from eojev.tasks.options import option_names
from eojev.tasks.quantity import Quantity
from eojev.trust.answers import Answers
from eojev.trust.audit import mended_since, random_sample, refuse_a_lopsided_sample

log = logging.getLogger(__name__)

FEWEST_NUMBERS = 5
CHANCE_OF_MISSING = 0.01  # below which an audit that holds none of some chips could not have drawn them

Figure = dict[str, float]  # mapped, estimate, low and high


class Weights(NamedTuple):
    """What to add up, for each chip."""

    estimated: np.ndarray
    known: np.ndarray  # of the chips that trained the head


class Layout(NamedTuple):
    """How a run's chips lie on the ground."""

    is_tiled: bool
    chips_overlap: bool

    @classmethod
    def of(cls, run: Manifest) -> "Layout":
        """Refuses a run whose totals would count ground twice."""
        if not run.tile:
            return cls(is_tiled=False, chips_overlap=False)
        has_a_stride = any(scene.stride != scene.tile for scene in run.scenes)
        if run.dates:
            return cls(is_tiled=True, chips_overlap=has_a_stride)
        overlaps = run.overlaps()
        overlaps.refuse_several_times()
        is_a_mosaic = overlaps.has_a_mosaic()
        if is_a_mosaic and run.pads_with_black:
            raise RunError("the run counted the overlap of its scenes twice; its `eojev run` command mends that")
        return cls(is_tiled=True, chips_overlap=is_a_mosaic or has_a_stride)


@dataclass(frozen=True)
class Evidence:
    answers: Answers
    audit: np.ndarray  # which of the answers' rows are the random sample
    known_truth: np.ndarray  # of the chips that trained the head. They are not estimated.
    confidence: float


def totals_of(
    view: RunView, answers: Answers, layout: Layout, confidence: float, assume_random: bool
) -> dict[str, Any]:
    """One question's part of `estimate`."""
    audit = random_sample(answers, assume_random)
    is_missed = mended_since(answers, audit, view)
    if (1 - is_missed.mean()) ** audit.sum() < CHANCE_OF_MISSING:
        log.warning("The totals leave out %d chips that had failed when the audit was drawn.", is_missed.sum())
        answers, audit = answers.where(~is_missed), audit[~is_missed]
    refuse_a_lopsided_sample(answers, audit, view)
    evidence = Evidence(answers, audit, answers.taught_truth(view.head), confidence)
    quantity = answers.question.number
    figures = _of_number(evidence, quantity, layout) if quantity else _of_classes(evidence)
    return {"labels": int(audit.sum()), "chips": len(answers.rows) + len(answers.trained)} | figures


def _of_classes(evidence: Evidence) -> dict[str, Any]:
    answers, audit = evidence.answers, evidence.audit
    names = option_names(answers.question)
    truth = answers.truth()[audit]
    if np.isnan(truth).any():
        truth = np.nan_to_num(truth, nan=len(names))
        names.append(CANT_TELL)
    predicted = option_numbers(answers.rows["answer"], answers.question)
    fitted = option_numbers(answers.trained["answer"], answers.question)
    classes: dict[str, dict[str, Figure]] = {name: {} for name in names}
    for measure, weights in _weights(answers).items():
        totals = class_totals(weights.estimated, predicted, audit, truth.astype(int), len(names), evidence.confidence)
        for option, (name, total) in enumerate(zip(names, totals, strict=True)):
            mapped = weights.estimated[predicted == option].sum() + weights.known[fitted == option].sum()
            classes[name][measure] = _figure(mapped, total, weights.known[evidence.known_truth == option].sum())
    return {"classes": classes}


def _of_number(evidence: Evidence, quantity: Quantity, layout: Layout) -> dict[str, Any]:
    answers, name = evidence.answers, evidence.answers.name
    if unclear := np.isnan(answers.truth()[evidence.audit]).sum():
        log.warning('%s: %d chips labelled "can\'t tell" are left out, which may bias the total.', name, unclear)
    density = quantity.per_area()
    by_measure = _weights(answers)
    weights = by_measure["chips"]
    if density or layout.is_tiled:  # The mean is over the ground, so a sliver at a scene's edge counts for little.
        weights = by_measure.get("area_m2") or _valid_shares(answers)
    total = _weighted_total(evidence, quantity, weights)
    mean = _divided(total, weights.estimated.sum() + weights.known.sum())
    mean = {key: min(value, quantity.ceiling) for key, value in mean.items()}
    found = {"mean": mean, "mean_unit": quantity.unit, "calibration": answers.listed("calibration")}
    if density and "area_m2" in by_measure:
        unit, square_metres = density
        found |= {"total": _divided(total, square_metres), "total_unit": unit}
    elif density:
        log.warning("%s has a mean but no total, since imagery with no CRS has no area.", name)
    elif layout.chips_overlap:
        log.warning("%s has a mean but no total, since overlapping tiles would count things twice.", name)
    elif not quantity.is_ratio:
        # The model counts in a whole picture, and a label only on the chip's own ground.
        own_share = _valid_shares(answers) if layout.is_tiled else None
        found |= {"total": _weighted_total(evidence, quantity, by_measure["chips"], own_share)}
        found |= {"total_unit": quantity.unit}
    return found


def _weighted_total(
    evidence: Evidence, quantity: Quantity, weights: Weights, own_share: Weights | None = None
) -> Figure:
    answers, truth = evidence.answers, evidence.answers.truth()
    audit = evidence.audit & ~np.isnan(truth)
    if audit.sum() < FEWEST_NUMBERS and not audit.all():
        raise InputError(f"a total of {answers.name!r} takes at least {FEWEST_NUMBERS} random labels")
    predicted = answers.rows["value"].fill_null(0).to_numpy()
    fitted = answers.trained["value"].fill_null(0).to_numpy()
    if own_share:
        predicted, fitted = predicted * own_share.estimated, fitted * own_share.known
    total = number_total(weights.estimated, predicted, audit, truth[audit], quantity, evidence.confidence)
    mapped = weights.estimated @ predicted + weights.known @ fitted
    return _figure(mapped, total, weights.known @ evidence.known_truth)


def _weights(answers: Answers) -> dict[str, Weights]:
    """By chips and, where every chip has one, by area."""
    weights = {"chips": Weights(np.ones(len(answers.rows)), np.ones(len(answers.trained)))}
    areas, known_areas = answers.rows["area_m2"], answers.trained["area_m2"]
    if not areas.null_count and not known_areas.null_count and pc.sum(areas).as_py():
        weights["area_m2"] = Weights(areas.to_numpy(), known_areas.to_numpy())
    return weights


def _valid_shares(answers: Answers) -> Weights:
    return Weights(valid_shares(answers.rows), valid_shares(answers.trained))


def _figure(mapped: float, total: Total, known: float) -> Figure:
    return {"mapped": float(mapped)} | {key: float(value + known) for key, value in total._asdict().items()}


def _divided(figure: Figure, divisor: float) -> Figure:
    return {key: float(value / divisor) for key, value in figure.items()}
