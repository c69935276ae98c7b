"""A head's accuracy on its run, where its labels are the hard chips.

Cross-validation says how it does on chips like the labelled ones. Each round of uncertain labels makes those harder,
so that score falls while the head improves. The head's probabilities are calibrated on the same held-out labels, and
their mean over the run does not have that bias.

That mean is an accuracy only where the labels speak for the whole run, since a head is often surest of ground that it
has never seen. So it takes labels from the uncertain queue, which looks through all chips, and a run that is like them.
"""

import numpy as np
import pyarrow.compute as pc

from eojev.core.giving_way import give_way
from eojev.fitting.choosing import LabelledQuestion
from eojev.fitting.inputs import HeadInputs
from eojev.labels.columns import UNCERTAIN_DRAW
from eojev.overlays.familiarity import Familiarity
from eojev.overlays.head import Head
from eojev.store.table import of_question

MOST_CHIPS_SCORED = 2_000
FEWEST_CHIPS_SCORED = 20
MOST_UNFAMILIAR = 0.05  # of the run. Up to 2% of chips that are like the labelled ones seem unlike them by chance.


def expected_accuracy(head: Head, labelled: LabelledQuestion, inputs: HeadInputs, held_out: np.ndarray) -> float | None:
    """None where only the cross-validated score can be given. `held_out` has each labelled row's logits, or NaN."""
    has_uncertain_labels = pc.any(pc.equal(labelled.rows["draw"], UNCERTAIN_DRAW)).as_py()
    tested_labels = np.count_nonzero(~np.isnan(held_out[:, 0]))
    if labelled.question.number or not has_uncertain_labels or tested_labels < FEWEST_CHIPS_SCORED:
        return None

    pool = labelled.pool
    others = np.setdiff1d(pool.table["chip"].to_numpy(), labelled.chips)
    sample = np.random.default_rng(0).permutation(others)[:MOST_CHIPS_SCORED]
    features = pool.features.in_memory(sample)
    rows = head.laid_over(pool.table.filter(pc.field("chip").isin(sample)), features)
    answered = of_question(rows, labelled.name, answered=True)
    if len(answered) < FEWEST_CHIPS_SCORED:
        return None

    give_way()
    familiarity = Familiarity.of(inputs.store, labelled.chips, among=head.description.read_by(labelled.name))
    if familiarity.is_unfamiliar(answered["chip"].to_numpy(), features).mean() > MOST_UNFAMILIAR:
        return None
    return float(answered["probability"].to_numpy().mean())
