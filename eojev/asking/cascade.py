"""A head answers where a policy accepts it, and a model is asked about the rest.

`--escalate` takes both steps on each batch as it is read, with the user's head and policy. `--agree` first makes a head
and a policy from the model's own answers, and takes the same steps on the rows that the run has stored.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d3_runtime import DecisionModel
from eojev.asking.answering import Outcome, ask, each_alone_on_error, questions_needed, with_answers
from eojev.overlays import reasons
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.overlays.verdicts import judged
from eojev.sources.chip import Chip
from eojev.store.features import FeatureStore
from eojev.store.table import ANSWER_COLUMNS, is_unanswered, with_values

NO_ANSWER = dict.fromkeys(ANSWER_COLUMNS)
FAILED = NO_ANSWER | {"status": "error", "accepted": None, "review_reason": reasons.NO_ANSWER}


@dataclass(frozen=True)
class Cascade:
    head: Head
    policy: Policy

    def sure_answers(self, rows: pa.Table, features: FeatureStore) -> pa.Table:
        """`rows` with the head's answers where the policy accepts them, and with none to its questions elsewhere."""
        rows = judged(self.head.laid_over(rows, features), features, self.policy)
        is_usable = pc.equal(rows["status"], "ok").to_numpy()
        is_accepted = rows["accepted"].fill_null(False).to_numpy()
        unsure = np.flatnonzero(_is_of(self.head.questions, rows) & is_usable & ~is_accepted)
        return with_values(rows, unsure, NO_ANSWER | {"message": None})


def ask_about_the_rest(
    model: DecisionModel, chips: Sequence[Chip], rows: pa.Table, questions: Collection[str], *, overrules: bool = False
) -> tuple[list[Chip], pa.Table]:
    """The chips, of which more may have failed now, and their rows with every one of `questions` answered.

    A model that `overrules` also replaces the head's answers to the questions that it must be asked along the way.
    """
    questions_of = defaultdict(list)
    for row in rows.select(["chip", "question"]).filter(is_unanswered(rows) & _is_of(questions, rows)).to_pylist():
        questions_of[row["chip"]].append(row["question"])

    def ask_what_is_open(some: Sequence[Chip]) -> list[Outcome]:
        wanted = [questions_of[chip.index] for chip in some]
        if overrules:
            wanted = [list(questions_needed(chip, names, model)) for chip, names in zip(some, wanted, strict=True)]
        return ask(model, some, wanted)

    outcomes = each_alone_on_error(ask_what_is_open, chips)
    chips = [outcome.chip for outcome in outcomes]
    for chip in chips:
        if chip.status == "error":
            failed = FAILED | {"message": chip.message}
            rows = with_values(rows, np.flatnonzero(rows["chip"].to_numpy() == chip.index), failed)
    return chips, with_answers(rows, outcomes, model.name)


def _is_of(questions: Collection[str], rows: pa.Table) -> np.ndarray:
    return pc.is_in(rows["question"], pa.array(list(questions), pa.string())).to_numpy()
