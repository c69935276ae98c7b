"""One question's head: a linear map from features to logits, or to a number."""

from typing import Any, NamedTuple

import numpy as np

from eojev.overlays.training_ground import NO_WINDOWS
from eojev.tasks.quantity import CROSS_VALIDATED, QUANTILES
from eojev.tasks.questions import TaskQuestion

NO_DIGESTS = np.zeros(0, np.int64)


class LinearHead(NamedTuple):
    mean: np.ndarray  # [features]
    weight: np.ndarray  # [features, options], or [features, 1] for a number
    bias: np.ndarray  # -inf for an option that had no labels
    residuals: np.ndarray  # of a number: its cross-validated errors, sorted, which spread a prediction over the ranges
    digests: np.ndarray  # of the chips that it learned from
    targets: np.ndarray  # their labels, as option numbers or values
    windows: np.ndarray = NO_WINDOWS  # where they lie, if they are cut from scenes
    missed: np.ndarray = NO_DIGESTS  # the digests of those that cross-validation got wrong

    def outputs(self, features: np.ndarray) -> np.ndarray:
        """`features` are overwritten. A missing value, such as a band with no data on one chip, counts as the mean."""
        features -= self.mean
        outputs = features @ self.weight
        has_gaps = np.isnan(outputs[:, 0])  # Looking only at these rows saves a pass over all values.
        outputs[has_gaps] = np.nan_to_num(features[has_gaps]) @ self.weight
        return outputs + self.bias

    def probabilities(self, outputs: np.ndarray, question: TaskQuestion) -> np.ndarray:
        if not question.number:
            weights = np.exp(outputs - outputs.max(1, keepdims=True))
            return weights / weights.sum(1, keepdims=True)
        below = np.searchsorted(self.residuals, question.number.borders() - outputs)
        # One more error, shared by all ranges: no range is impossible because a few labels missed it.
        counts = np.diff(below, prepend=0, append=len(self.residuals)) + 1 / len(question.keys)
        return counts / (len(self.residuals) + 1)

    def number_columns(self, outputs: np.ndarray, question: TaskQuestion) -> dict[str, Any]:
        """Finer than what the ranges' probabilities would give."""
        quantity = question.number
        if quantity is None:
            return {}
        limits = quantity.floor, quantity.ceiling
        columns: dict[str, Any] = {"value": outputs[:, 0].clip(*limits), "calibration": CROSS_VALIDATED}
        for name, share in QUANTILES.items():
            # Weibull's positions: a new error falls between two of n old ones with chance 1 / (n + 1).
            error = np.quantile(self.residuals, share, method="weibull")
            values = (outputs[:, 0] + error).clip(*limits)
            columns[name] = np.rint(values) if quantity.is_count else values
        return columns
