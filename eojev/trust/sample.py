"""The labelled answers that may judge a question."""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.errors import InputError
from eojev.heads.head import Head
from eojev.labels import CANT_TELL
from eojev.questions import TaskQuestion
from eojev.table import of_question, option_numbers, probability_matrix

log = logging.getLogger(__name__)

BIASED_DRAWS = ["uncertain", "diverse"]


def truth_of(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    """Each label as its option's number, or as a value. NaN for no label, and for "can't tell"."""
    labels = rows["label"]
    if question.number:
        return pc.if_else(pc.equal(labels, CANT_TELL), None, labels).cast(pa.float64()).to_numpy()
    numbers = option_numbers(labels, question, rows["options"])
    return np.where(numbers < 0, np.nan, numbers)


@dataclass(frozen=True)
class Answers:
    """The answered rows of one question, without those that trained its head."""

    name: str
    question: TaskQuestion
    rows: pa.Table
    trained: pa.Table

    @classmethod
    def of(
        cls, table: pa.Table, name: str, question: TaskQuestion, head: Head | None, *, for_totals: bool = False
    ) -> "Answers":
        """Totals count every usable chip, and set apart only those whose label for this question the head knows."""
        rows = of_question(table, name, answered=not for_totals)
        rows = rows.filter(pc.field("status") == "ok") if for_totals else rows
        seen = np.isin(rows["digest"].to_numpy(), head.trained_on(name, directly=for_totals) if head else [])
        return cls(name, question, rows.filter(~seen) if seen.any() else rows, rows.filter(seen))

    def where(self, mask: np.ndarray) -> "Answers":
        return Answers(self.name, self.question, self.rows if mask.all() else self.rows.filter(mask), self.trained)

    @property
    def is_labelled(self) -> np.ndarray:
        return self.rows["label"].is_valid().to_numpy()

    @property
    def is_biased(self) -> np.ndarray:
        return pc.is_in(self.rows["draw"], pa.array(BIASED_DRAWS)).to_numpy()

    @property
    def is_own(self) -> np.ndarray:
        """Rows of a JSON Lines source that ask the question in other words than the run's first row."""
        return self.rows["options"].is_valid().to_numpy()

    @property
    def shares_options(self) -> bool:
        return all(tuple(own) == self.question.keys for own in self.rows["options"].drop_null().to_pylist())

    def column(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy()

    def true_options(self) -> np.ndarray:
        """Where all rows have labels: their options or, for a number, their ranges."""
        return self.question.number.option_of(self.truth()) if self.question.number else self.truth().astype(int)

    def is_right(self) -> np.ndarray:
        return option_numbers(self.rows["answer"], self.question, self.rows["options"]) == self.true_options()

    def truth(self) -> np.ndarray:
        return truth_of(self.rows, self.question)

    def probabilities(self) -> np.ndarray:
        return probability_matrix(self.rows, len(self.question.keys))

    def audit(self, assume_random: bool) -> np.ndarray:
        """Which rows are a random sample of all. Labels that were picked for a reason would flatter or damn."""
        labelled, biased = self.is_labelled, self.is_biased
        is_census = labelled.all() and not biased.any()
        drawn = pc.equal(self.rows["draw"], "random").fill_null(False).to_numpy()
        usable = labelled & (drawn | (~biased & (assume_random or is_census)))
        if usable.sum() == labelled.sum():
            return usable
        unknown = np.count_nonzero(labelled & ~usable & ~biased)
        reasons = [f"{biased.sum():,} come from the uncertain or diverse queue, which is biased"] * bool(biased.any())
        reasons += [f"{unknown:,} do not say how they were drawn (if at random, add --assume-random)"] * bool(unknown)
        if not usable.any():
            raise InputError(
                f"cannot certify or estimate {self.name!r} from these labels: {' and '.join(reasons)}. "
                "`eojev review --random N` draws a random sample"
            )
        log.warning("%s: some labels are left out: %s.", self.name, " and ".join(reasons))
        return usable
