"""A run's answers at one moment, laid out by chip number, so that a map tile is one look-up."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.export.colours import number_limits
from eojev.labelling.asks import ANSWER_FIELDS
from eojev.labelling.queues import most_doubtful_first
from eojev.results.handle import Results
from eojev.store.table import option_numbers, positions_of

# A layer gives each chip a code: its option's number, a step of a colour ramp, or one of these.
RAMP_STEPS = 64
FOR_AN_ANALYST, NOTHING = 256, 257

ROW_COLUMNS = ["id", "chip", "digest", "valid_fraction", "options", "answer", "probabilities"]
ROW_COLUMNS += [*ANSWER_FIELDS, "accepted", "review_reason"]

_versions = itertools.count(1)


class Answers:
    def __init__(self, view: Results) -> None:
        self.view = view
        self.version = next(_versions)
        self._by_question = {name: QuestionAnswers(view, name) for name in view.questions}

    def __getitem__(self, question: str) -> "QuestionAnswers":
        return self._by_question[question]


class QuestionAnswers:
    def __init__(self, view: Results, name: str) -> None:
        self._view, self._name = view, name
        self._question = view.questions[name]

    def usable_row(self, chip: int) -> dict[str, Any] | None:
        """None if the chip has no picture, or was not asked this question."""
        if not self._has_usable(chip):
            return None
        (row,) = self._view.table.select(ROW_COLUMNS).slice(self._position_of_chip[chip], 1).to_pylist()
        return row

    def options_of(self, chips: Sequence[int]) -> list[tuple[str, ...] | None]:
        """Of usable chips. None for one that has the run's own."""
        if not all(map(self._has_usable, chips)):
            raise InputError("only a chip that has a picture can be labelled")
        options = self._view.table["options"].take(self._position_of_chip[list(chips)]).to_pylist()
        return [tuple(own) if own else None for own in options]

    @cached_property
    def is_usable(self) -> np.ndarray:
        return self._by_chip(pc.equal(self._column("status"), "ok").to_numpy(), False)

    @cached_property
    def is_answered(self) -> np.ndarray:
        return self._by_chip(self._column("answer").is_valid().to_numpy(), False)

    @cached_property
    def is_accepted(self) -> np.ndarray:
        return self._by_chip(self._column("accepted").fill_null(False).to_numpy(), False)

    @cached_property
    def doubtful_first(self) -> np.ndarray:
        """The usable chips."""
        columns = ["chip", "probability", "accepted"]
        chips = most_doubtful_first(pa.table([self._column(name) for name in columns], columns))
        return chips[self.is_usable[chips]]

    @cached_property
    def answer_codes(self) -> np.ndarray:
        if self._question.number:
            return self._codes(_steps(self._column("value").to_numpy(), self.value_limits))
        options = option_numbers(self._column("answer"), self._question)
        return self._codes(np.where(options < 0, np.nan, options))

    @cached_property
    def doubt_codes(self) -> np.ndarray:
        return self._codes(_steps(self._doubts, self.doubt_limits))

    @cached_property
    def value_limits(self) -> tuple[float, float]:
        assert self._question.number is not None
        return number_limits(self._column("value").drop_null().to_numpy(), self._question.number)

    @cached_property
    def doubt_limits(self) -> tuple[float, float]:
        if self._question.number:
            return 0.0, float(np.nanmax(self._doubts, initial=0)) or 1.0
        return 0.0, 1 - 1 / max(2, len(self._question.keys))

    @cached_property
    def _doubts(self) -> np.ndarray:
        """The chance that the answer is wrong, by the model itself. For a number, the width of its interval."""
        if self._question.number:
            return self._column("high").to_numpy() - self._column("low").to_numpy()
        return 1 - self._column("probability").to_numpy()

    @cached_property
    def _positions(self) -> np.ndarray:
        return positions_of(self._view.table, self._name)

    @cached_property
    def _position_of_chip(self) -> np.ndarray:
        return self._by_chip(self._positions, -1)

    def _has_usable(self, chip: int) -> bool:
        return 0 <= chip < len(self.is_usable) and bool(self.is_usable[chip])

    def _column(self, name: str) -> pa.ChunkedArray:
        column = self._view.table[name]
        return column if len(self._positions) == len(column) else column.take(self._positions)

    def _by_chip(self, values: np.ndarray, otherwise: int) -> np.ndarray:
        spread = np.full(self._view.manifest.chips, otherwise, values.dtype)
        spread[self._column("chip").to_numpy()] = values
        return spread

    def _codes(self, values: np.ndarray) -> np.ndarray:
        return self._by_chip(np.nan_to_num(values, nan=NOTHING).astype(np.uint16), NOTHING)


def _steps(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.rint(np.interp(values, limits, (0, RAMP_STEPS - 1)))
