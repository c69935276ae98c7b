"""The answers that labels may judge."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.labels.columns import BIASED_DRAWS, is_drawn_at_random, truth_of
from eojev.overlays.head import Head
from eojev.store.table import of_question, option_numbers, probability_matrix
from eojev.tasks.questions import TaskQuestion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    """The rows of one question, with those that trained its head set apart."""

    name: str
    question: TaskQuestion
    rows: pa.Table
    trained: pa.Table

    @classmethod
    def to_judge(cls, table: pa.Table, name: str, question: TaskQuestion, head: Head | None) -> "Answers":
        """The answered rows."""
        rows = of_question(table, name, answered=True)
        return cls._split(rows, name, question, head.trained_on(name) if head else None)

    @classmethod
    def to_count(cls, table: pa.Table, name: str, question: TaskQuestion, head: Head | None) -> "Answers":
        """Every usable row. Only those whose label for this very question the head knows are set apart."""
        rows = of_question(table, name).filter(pc.field("status") == "ok")
        return cls._split(rows, name, question, head.trained_on(name, directly=True) if head else None)

    @classmethod
    def _split(cls, rows: pa.Table, name: str, question: TaskQuestion, digests: np.ndarray | None) -> "Answers":
        is_trained = np.isin(rows["digest"].to_numpy(), [] if digests is None else digests)
        return cls(name, question, rows, rows.filter(is_trained)).where(~is_trained)

    def where(self, mask: np.ndarray) -> "Answers":
        return self if mask.all() else replace(self, rows=self.rows.filter(mask))

    @property
    def is_labelled(self) -> np.ndarray:
        return self.rows["label"].is_valid().to_numpy()

    @property
    def is_biased(self) -> np.ndarray:
        return pc.is_in(self.rows["draw"], pa.array(BIASED_DRAWS)).to_numpy()

    @property
    def has_own_wording(self) -> np.ndarray:
        """Rows of a JSON Lines source that ask the question in other words than the run's first row."""
        return self.rows["options"].is_valid().to_numpy()

    @property
    def shares_options(self) -> bool:
        return all(tuple(own) == self.question.keys for own in self.rows["options"].drop_null().to_pylist())

    @property
    def trained_labels(self) -> int:
        """How many of the rows that trained the head have a label."""
        return len(self.trained) - self.trained["label"].null_count

    def column(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy()

    def listed(self, name: str) -> str:
        """The distinct texts of a column, in a sentence."""
        return " and ".join(self.rows[name].drop_null().unique().to_pylist())

    def truth(self) -> np.ndarray:
        return truth_of(self.rows, self.question)

    def true_options(self) -> np.ndarray:
        """Where all rows have labels: their options or, for a number, their ranges."""
        return self.question.number.option_of(self.truth()) if self.question.number else self.truth().astype(int)

    def is_right(self) -> np.ndarray:
        return option_numbers(self.rows["answer"], self.question, self.rows["options"]) == self.true_options()

    def probabilities(self) -> np.ndarray:
        return probability_matrix(self.rows, len(self.question.keys))

    def audit(self, assume_random: bool) -> np.ndarray:
        """Which rows are a random sample of all. Labels that were picked for a reason would flatter or damn."""
        labelled, biased = self.is_labelled, self.is_biased
        is_census = labelled.all() and not biased.any()
        is_random = ~biased if assume_random or is_census else is_drawn_at_random(self.rows)
        usable = labelled & is_random
        if usable.sum() == labelled.sum():
            return usable
        reasons = []
        if biased.any():
            reasons.append(f"{biased.sum():,} come from the uncertain or diverse queue, which is biased")
        if unknown := np.count_nonzero(labelled & ~usable & ~biased):
            reasons.append(f"{unknown:,} do not say how they were drawn (if at random, add --assume-random)")
        if not usable.any():
            raise InputError(
                f"cannot certify or estimate {self.name!r} from these labels: {' and '.join(reasons)}. "
                "`eojev review --random N` draws a random sample"
            )
        log.warning("%s: some labels are left out: %s.", self.name, " and ".join(reasons))
        return usable
