"""A head's accuracy on its run, where its labels are the hard chips.

Cross-validation says how it does on chips like the labelled ones. Each round of uncertain labels makes those harder,
so that score falls while the head improves. The head's probabilities are calibrated on the same held-out labels, and
their mean over the run does not have that bias.
"""

import numpy as np
import pyarrow.compute as pc

from eojev.fitting.choosing import LabelledQuestion
from eojev.labels.columns import UNCERTAIN_DRAW
from eojev.overlays.head import Head
from eojev.store.table import of_question

MOST_CHIPS_SCORED = 2_000
FEWEST_CHIPS_SCORED = 20
# Labels that do not say how they were drawn count as hard if the head is surer of the other chips by this much.
TELLING_GAP = 0.05


def expected_accuracy(head: Head, labelled: LabelledQuestion, held_out: np.ndarray) -> float | None:
    """None where the cross-validated score will do. `held_out` are the logits of each labelled row, or NaN."""
    tested = held_out[~np.isnan(held_out[:, 0])]
    draws = labelled.rows["draw"]
    has_uncertain_labels = pc.any(pc.equal(draws, UNCERTAIN_DRAW)).as_py()
    if labelled.question.number or len(tested) < FEWEST_CHIPS_SCORED or not (has_uncertain_labels or draws.null_count):
        return None
    on_the_run = _sureness_of_other_chips(head, labelled)
    if len(on_the_run) < FEWEST_CHIPS_SCORED:
        return None
    on_the_labels = head.questions[labelled.name].probabilities(tested, labelled.question).max(1)
    gap = on_the_run.mean() - on_the_labels.mean()
    is_telling = gap > max(TELLING_GAP, 2 * on_the_labels.std() / np.sqrt(len(tested)))
    return float(on_the_run.mean()) if has_uncertain_labels or is_telling else None


def _sureness_of_other_chips(head: Head, labelled: LabelledQuestion) -> np.ndarray:
    others = np.setdiff1d(labelled.pool.table["chip"].to_numpy(), labelled.chips)
    some = np.random.default_rng(0).permutation(others)[:MOST_CHIPS_SCORED]
    rows = labelled.pool.table.filter(pc.field("chip").isin(some))
    rows = head.laid_over(rows, labelled.pool.features.in_memory(some))
    return of_question(rows, labelled.name)["probability"].drop_null().to_numpy()
