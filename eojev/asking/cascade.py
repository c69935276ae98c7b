"""A head answers where its policy accepts it, and a model is asked about the rest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d3_runtime import DecisionModel
from eojev.asking.answering import Outcome, ask, each_alone_on_error, with_answers
from eojev.overlays import reasons
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.overlays.verdicts import judged
from eojev.sources.chip import Chip
from eojev.store.features import FeatureStore
from eojev.store.table import ANSWER_COLUMNS, with_values

NO_ANSWER = dict.fromkeys(ANSWER_COLUMNS)
FAILED = NO_ANSWER | {"status": "error", "accepted": None, "review_reason": reasons.NO_ANSWER}


@dataclass(frozen=True)
class Cascade:
    head: Head
    policy: Policy
    model: DecisionModel

    def answer(self, chips: Sequence[Chip], rows: pa.Table, features: pa.Table) -> tuple[list[Chip], pa.Table]:
        """The chips, of which more may have failed now, and their final rows."""
        # From the features as stored, so that a later `apply` of the same head would decide the same.
        store = FeatureStore.of_table(list(self.head.features), features)
        rows = judged(self.head.laid_over(rows, store), store, self.policy)

        unsure = self._unsure_rows(rows)
        questions_of = defaultdict(list)
        for row in rows.select(["chip", "question"]).take(unsure).to_pylist():
            questions_of[row["chip"]].append(row["question"])
        rows = with_values(rows, unsure, NO_ANSWER | {"message": None})

        def ask_about_the_unsure(some: Sequence[Chip]) -> list[Outcome]:
            return ask(self.model, some, [questions_of[chip.index] for chip in some])

        outcomes = each_alone_on_error(ask_about_the_unsure, chips)
        chips = [outcome.chip for outcome in outcomes]
        for chip in chips:
            if chip.status == "error":
                failed = FAILED | {"message": chip.message}
                rows = with_values(rows, np.flatnonzero(rows["chip"].to_numpy() == chip.index), failed)
        return chips, with_answers(rows, outcomes, self.model.name)

    def _unsure_rows(self, rows: pa.Table) -> np.ndarray:
        is_taught = pc.is_in(rows["question"], pa.array(list(self.head.questions))).to_numpy()
        is_usable = pc.equal(rows["status"], "ok").to_numpy()
        is_accepted = rows["accepted"].fill_null(False).to_numpy()
        return np.flatnonzero(is_taught & is_usable & ~is_accepted)
