"""The answers that labels may judge."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.labels.columns import BIASED_DRAWS, truth_of
from eojev.overlays.arrays import have_digests
from eojev.overlays.head import Head
from eojev.overlays.linear_head import NO_DIGESTS
from eojev.overlays.view import RunView
from eojev.sources.attributes import DATE
from eojev.store.table import of_question, option_numbers, probability_matrix
from eojev.tasks.questions import TaskQuestion


@dataclass(frozen=True)
class Answers:
    """The rows of one question, with those that trained its head set apart."""

    name: str
    question: TaskQuestion
    rows: pa.Table
    trained: pa.Table
    near_training: pa.Table  # tiles that overlap those

    @classmethod
    def to_judge(cls, view: RunView, table: pa.Table, name: str) -> "Answers":
        """The answered rows. `table` is the view's, with the labels that count."""
        rows = of_question(table, name)
        is_trained = is_near = np.zeros(len(rows), bool)
        if view.head and view.is_taught(name):
            is_trained = have_digests(rows, view.head.trained_on(name))
            is_near = view.head.overlaps_training(name, rows, view.manifest) & ~is_trained
        is_answered = rows["answer"].is_valid().to_numpy()
        every = cls(name, view.questions[name], rows, rows.filter(is_trained), rows.filter(is_near))
        return every.where(is_answered & ~is_trained & ~is_near)

    @classmethod
    def to_count(cls, view: RunView, table: pa.Table, name: str) -> "Answers":
        """Every usable row. Only those whose label for this very question the head knows are set apart."""
        rows = of_question(table, name).filter(pc.field("status") == "ok")
        is_trained = have_digests(rows, view.head.trained_on(name, directly=True) if view.head else NO_DIGESTS)
        return cls(name, view.questions[name], rows, rows.filter(is_trained), rows.slice(0, 0)).where(~is_trained)

    def where(self, mask: np.ndarray) -> "Answers":
        return self if mask.all() else replace(self, rows=self.rows.filter(mask))

    def on(self, date: str) -> "Answers":
        tables = (self.rows, self.trained, self.near_training)
        return Answers(self.name, self.question, *(table.filter(pc.field(DATE) == date) for table in tables))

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
        """How many of the rows that trained the head, or that overlap those, have a label."""
        return sum(len(rows) - rows["label"].null_count for rows in (self.trained, self.near_training))

    def column(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy()

    def listed(self, name: str) -> str:
        """The distinct texts of a column, in a sentence."""
        return " and ".join(self.rows[name].drop_null().unique().to_pylist())

    def truth(self) -> np.ndarray:
        return truth_of(self.rows, self.question)

    def taught_truth(self, head: Head | None) -> np.ndarray:
        """For the chips that trained the head: their labels or, where they have none now, those that it learned."""
        if head is None or not len(self.trained):
            return np.array([])
        taught = head.questions[self.name]
        found = pc.index_in(self.trained["digest"], pa.array(taught.digests)).fill_null(-1).to_numpy()
        current = truth_of(self.trained, self.question)
        return np.where(np.isnan(current), np.append(taught.targets, np.nan)[found], current)

    def true_options(self) -> np.ndarray:
        """Where all rows have labels: their options or, for a number, their ranges."""
        return self.question.number.option_of(self.truth()) if self.question.number else self.truth().astype(int)

    def is_right(self) -> np.ndarray:
        return option_numbers(self.rows["answer"], self.question, self.rows["options"]) == self.true_options()

    def probabilities(self) -> np.ndarray:
        return probability_matrix(self.rows, len(self.question.keys))
