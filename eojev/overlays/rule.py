"""A policy's rule for one question."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from eojev.overlays import reasons
from eojev.overlays.population import AuditedChips
from eojev.stats.temperature import top_probability
from eojev.tasks.quantity import Quantity
from eojev.tasks.questions import TaskQuestion


class Offer(BaseModel):
    """What the same labels would certify, where they fall short of the target."""

    model_config = ConfigDict(frozen=True)

    max_error: float
    coverage: float


class Rule(BaseModel):
    """With neither a threshold nor a margin, nothing could be certified."""

    model_config = ConfigDict(frozen=True)

    head: str | None = None  # the fingerprint of the head whose scores it is for
    any_wording: bool = False  # It was made on rows that each word the question in their own way.
    certified: bool = False
    temperature: PositiveFloat = 1.0  # Only policies of version 1 have another.
    threshold: float | None = Field(default=None, ge=0, le=1)  # on the top probability at that temperature
    ruled_out: list[str] = []  # the keys of the options that it never accepts
    margin: float | None = None  # added to both ends of a number's interval
    coverage: float = 0.0  # the share of the audited answers that it accepts
    labels: int = 0
    accepted_labels: int = 0
    errors: int = 0
    more_labels: int | None = None  # about how many it would take to certify
    more_would_help: bool = True
    offer: Offer | None = None
    audited: AuditedChips | None = None

    def doubts(self, probabilities: np.ndarray, question: TaskQuestion) -> dict[str, np.ndarray]:
        """Each reason not to accept an answer for what it says, with the rows that it holds for."""
        if self.threshold is None:
            return {reasons.NOT_CERTIFIED: np.ones(len(probabilities), bool)}
        ruled_out = [question.keys.index(key) for key in self.ruled_out]
        return {
            reasons.WEAK_CLASS: np.isin(probabilities.argmax(1), ruled_out),
            reasons.UNSURE: top_probability(probabilities, self.temperature) < self.threshold,
        }

    def widened(self, rows: pa.Table, quantity: Quantity) -> dict[str, Any]:
        """The conformal intervals of answered rows."""
        assert self.margin is not None
        median = rows["median"].to_numpy()
        return {
            "low": np.clip(rows["low"].to_numpy() - self.margin, quantity.floor, median),
            "high": np.clip(rows["high"].to_numpy() + self.margin, median, quantity.ceiling),
        }
