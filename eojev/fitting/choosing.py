"""Picks one question's features, penalty and temperature by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from eojev.core.features import COLOUR, FeatureSpec
from eojev.core.progress import progress
from eojev.fitting.candidates import FeatureSet
from eojev.fitting.inputs import HeadInputs
from eojev.fitting.pool import Pool
from eojev.labels.columns import truth_of
from eojev.overlays.description import FitReport
from eojev.overlays.training_ground import overlap_matrix
from eojev.stats.cross_validation import FOLDS, Trial, best_trial
from eojev.stats.linear import gathered
from eojev.tasks.questions import TaskQuestion

MOST_ROWS_COMPARED = 600  # More would slow the choice of features and hardly change it.


@dataclass(frozen=True)
class LabelledQuestion:
    name: str
    rows: pa.Table  # in the order of their chips
    pool: Pool

    @property
    def question(self) -> TaskQuestion:
        return self.pool.questions[self.name]

    @property
    def options(self) -> int | None:
        """How many there are. None for a number."""
        return None if self.question.number else len(self.question.keys)

    @cached_property
    def chips(self) -> np.ndarray:
        return self.rows["chip"].to_numpy()

    @cached_property
    def truth(self) -> np.ndarray:
        return truth_of(self.rows, self.question)

    @cached_property
    def compared(self) -> np.ndarray:
        """The rows that cross-validation uses."""
        return np.sort(np.random.default_rng(0).permutation(len(self.rows))[:MOST_ROWS_COMPARED])

    @cached_property
    def groups(self) -> np.ndarray:
        return self.pool.groups_of(self.rows, FOLDS)

    @cached_property
    def overlaps(self) -> np.ndarray | None:
        """Among the compared rows, if they are tiles."""
        if not any(view.manifest.tile for view in self.pool.views):
            return None
        return overlap_matrix(self.pool.windows_of(self.rows.take(self.compared)))


@dataclass(frozen=True)
class Choice:
    features: FeatureSet
    trial: Trial  # on the compared rows
    colour_score: float | None = None


def choose(
    labelled: LabelledQuestion, inputs: HeadInputs, candidates: Sequence[FeatureSet], usable: Sequence[FeatureSpec]
) -> Choice:
    """The best of `candidates`. Colour statistics are tried too, as a baseline."""
    baseline = [(COLOUR,)] if COLOUR in usable else []
    tried = dict.fromkeys([*candidates, *baseline])
    trials = {each: _cross_validate(labelled, inputs, each) for each in progress(tried, labelled.name, delay=3)}
    best = min(candidates, key=lambda each: trials[each].loss)
    return Choice(best, trials[best], trials[COLOUR,].score if baseline else None)


def choose_again(
    labelled: LabelledQuestion, inputs: HeadInputs, features: FeatureSet, earlier: FitReport, *, needs_held_out: bool
) -> Choice:
    """As an earlier fit chose. It is cross-validated only where its outputs on held-out rows are needed."""
    if needs_held_out or earlier.temperature is None:
        return Choice(features, _cross_validate(labelled, inputs, features, earlier.regularisation))
    untested = np.full((len(labelled.compared), labelled.options or 1), np.nan)
    return Choice(features, Trial(earlier.regularisation, untested, earlier.temperature))


def _cross_validate(
    labelled: LabelledQuestion, inputs: HeadInputs, features: FeatureSet, penalty: float | None = None
) -> Trial:
    rows = labelled.compared
    chips = labelled.chips[rows]
    x = gathered(inputs.blocks(features, chips), inputs.scaling(features, chips), len(rows))
    return best_trial(x, labelled.truth[rows], labelled.groups[rows], labelled.options, penalty, labelled.overlaps)
