"""A policy's rule for one question."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from eojev.stats.temperature import top_probability
from eojev.store.table import probability_matrix
from eojev.tasks.quantity import CONFORMAL, UNCALIBRATED
from eojev.tasks.questions import TaskQuestion


class Rule(BaseModel):
    """With neither a threshold nor a margin, nothing could be certified."""

    model_config = ConfigDict(frozen=True)

    head: str | None = None  # the fingerprint of the head whose scores it is for
    any_wording: bool = False  # It was made on rows that each word the question in their own way.
    certified: bool = False
    temperature: PositiveFloat = 1.0
    threshold: float | None = Field(default=None, ge=0, le=1)  # on the top probability at that temperature
    margin: float | None = None  # added to both ends of a number's interval
    coverage: float = 0.0  # the share of the run's answers that it accepts
    labels: int = 0
    accepted_labels: int = 0
    errors: int = 0
    more_labels: int | None = None  # about how many it would take to certify
    more_would_help: bool = True

    def accepts(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return np.zeros(len(probabilities), bool)
        return top_probability(probabilities, self.temperature) >= self.threshold

    def columns_for(self, rows: pa.Table, question: TaskQuestion) -> dict[str, Any]:
        """What it changes in answered rows: `accepted`, or a number's interval."""
        if not question.number:
            return {"accepted": self.accepts(probability_matrix(rows, len(question.keys)))}
        if self.margin is None:
            return {}
        median = rows["median"].to_numpy()
        return {
            "low": np.clip(rows["low"].to_numpy() - self.margin, question.number.floor, median),
            "high": np.clip(rows["high"].to_numpy() + self.margin, median, question.number.ceiling),
            "calibration": CONFORMAL if self.head else f"{UNCALIBRATED} value, {CONFORMAL} interval",
        }

    def describe(self, max_error: float | None, confidence: float | None) -> str:
        if max_error is None or confidence is None:
            accepted = f"It accepts {self.coverage:.0%}, with no bound on the error."
            return f"uncertified threshold {self.threshold:g}. {accepted}"
        error = percent(max_error)
        if self.margin is not None:
            change = f"{'wider' if self.margin >= 0 else 'narrower'} by {abs(self.margin):.3g} at each end"
            return f"conformal intervals from {self.labels:,} labels, {change}. On average at most {error} will miss."
        if self.certified:
            return (
                f"accepts about {self.coverage:.0%} of the answers. With {percent(confidence)} confidence, at most "
                f"{error} of those are wrong ({self.errors:,} of {self.accepted_labels:,} accepted labels were; "
                f"threshold {self.threshold:.4f} at temperature {self.temperature:.2f})."
            )
        refusal = f"cannot certify an error of {error} from {self.labels:,} labels, so nothing is accepted."
        if self.more_would_help:
            return f"{refusal} It takes about {self.more_labels:,} more random labels."
        return (
            f"{refusal} It would take at least {self.more_labels:,} more, but even the surest answers are wrong too "
            "often: teach a head, or allow more error."
        )


def percent(share: float) -> str:
    return f"{100 * share:g}%"
