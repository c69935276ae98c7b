"""How one question's head did on labels that it had not seen, beside the model and colour statistics."""

import numpy as np
from sklearn.metrics import r2_score

from eojev.fitting.choosing import Choice, LabelledQuestion
from eojev.fitting.inputs import HeadInputs
from eojev.overlays.description import FitReport
from eojev.overlays.familiarity import Familiarity
from eojev.overlays.head import ANSWERED_BY
from eojev.store.table import option_numbers, positions_of
from eojev.tasks.options import option_names


def report_on(labelled: LabelledQuestion, inputs: HeadInputs, choice: Choice, held_out: np.ndarray) -> FitReport:
    """`held_out` has each labelled row's outputs from a fit that had not seen it, or NaN."""
    truth = labelled.truth
    options = [] if labelled.question.number else option_names(labelled.question)
    is_tested = ~np.isnan(held_out[:, 0])
    untested = np.setdiff1d(truth[labelled.compared], truth[is_tested])
    is_scored = is_tested if is_tested.any() else np.ones(len(truth), bool)
    return FitReport(
        features={spec.name: inputs.sizes[spec] for spec in choice.features},
        regularisation=choice.trial.penalty,
        temperature=choice.trial.temperature,
        labels=len(truth),
        scored_labels=int(is_scored.sum()),
        unlabelled_options=[option for at, option in enumerate(options) if at not in truth],
        untested_options=[options[int(at)] for at in untested] if options and is_tested.any() else [],
        metric="accuracy" if options else "r2",
        scores={
            "head": choice.trial.score,
            "zero_shot": _zero_shot_score(labelled, is_scored),
            "colour": choice.colour_score,
        },
        familiarity=None if options else Familiarity.of(inputs.store, labelled.chips, among=choice.features),
    )


def _zero_shot_score(labelled: LabelledQuestion, is_scored: np.ndarray) -> float | None:
    model_rows = labelled.pool.model_rows
    positions = positions_of(model_rows, labelled.name, labelled.chips[is_scored])
    rows = model_rows.select(["answer", "value", "answered_by"]).take(positions)
    if rows["answer"].null_count or ANSWERED_BY in rows["answered_by"].unique().to_pylist():
        return None
    truth = labelled.truth[is_scored]
    if labelled.question.number:
        return r2_score(truth, rows["value"].to_numpy())
    return float(np.mean(option_numbers(rows["answer"], labelled.question) == truth))
