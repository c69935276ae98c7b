"""Logistic and ridge regression on standardised features."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from eojev.stats import streamed
from eojev.stats.streamed import Blocks

MOST_VALUES_IN_MEMORY = 2**24
NEVER = -1e4  # the logit of an option with no labels


class ColumnGroup(NamedTuple):
    """The columns of one feature."""

    size: int
    holds_probabilities: bool


@dataclass(frozen=True)
class Scaling:
    mean: np.ndarray
    scale: np.ndarray  # infinite for a column that does not vary

    @classmethod
    def of(cls, blocks: Blocks, groups: Sequence[ColumnGroup]) -> "Scaling":
        """Each group weighs the same, or 2,000 numbers from the model would drown 20 band statistics."""
        sizes = [group.size for group in groups]
        counts, sums, squares = np.zeros((3, sum(sizes)))
        for _, x in blocks():
            counts += np.count_nonzero(~np.isnan(x), axis=0)
            sums += np.nansum(x, axis=0)
        mean = sums / np.maximum(counts, 1)
        for _, x in blocks():
            squares += np.nansum((x - mean) ** 2, axis=0)
        deviation = np.sqrt(squares / np.maximum(counts, 1))
        varies = deviation > 1e-6 * np.abs(mean)
        scale = np.where(varies, deviation * np.sqrt(np.repeat(sizes, sizes)), np.inf)
        # Probabilities share a scale already, and an option that is never likely must not be blown up.
        scale[np.repeat([group.holds_probabilities for group in groups], sizes)] = 1
        return cls(mean, scale)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """In place. A missing value counts as the mean."""
        x -= self.mean
        x /= self.scale
        np.copyto(x, 0, where=np.isnan(x))
        return x


class Linear(NamedTuple):
    weight: np.ndarray  # [columns, options], or [columns, 1] for a number
    bias: np.ndarray


def fit_linear(blocks: Blocks, scaling: Scaling, targets: np.ndarray, options: int | None, penalty: float) -> Linear:
    """The map from scaled features. Rows that do not fit in memory are read again for each step."""
    columns = len(scaling.mean)
    # Streaming holds a matrix of columns by columns, so it saves nothing on fewer rows than that.
    if len(targets) * columns <= max(MOST_VALUES_IN_MEMORY, columns**2):
        return solve(gathered(blocks, scaling, len(targets)), targets, options, penalty)

    def scaled_blocks() -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return ((rows, scaling.apply(block)) for rows, block in blocks())

    if options is None:
        return Linear(*streamed.ridge(scaled_blocks, columns, targets, penalty))
    seen, classes = np.unique(targets, return_inverse=True)
    return _over_all_options(Linear(*streamed.logistic(scaled_blocks, columns, classes, penalty)), seen, options)


def gathered(blocks: Blocks, scaling: Scaling, row_count: int) -> np.ndarray:
    """All rows as one scaled matrix."""
    x = np.empty((row_count, len(scaling.mean)))
    for rows, block in blocks():
        x[rows] = block
    return scaling.apply(x)


def solve(x: np.ndarray, targets: np.ndarray, options: int | None, penalty: float) -> Linear:
    """`targets` are option numbers or, where `options` is None, values."""
    if options is None:
        ridge = Ridge(penalty).fit(x, targets)
        return Linear(ridge.coef_[:, None], np.array([ridge.intercept_]))
    seen = np.unique(targets)
    if len(seen) == 1:
        return _over_all_options(Linear(np.zeros((x.shape[1], 1)), np.zeros(1)), seen, options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about convergence, or many small classes
        model = LogisticRegression(C=1 / penalty, max_iter=streamed.MOST_STEPS, tol=streamed.TOLERANCE).fit(x, targets)
    return _over_all_options(Linear(model.coef_.T, model.intercept_), model.classes_, options)


def _over_all_options(fitted: Linear, seen: np.ndarray, options: int) -> Linear:
    seen = seen.astype(int)
    weight = np.zeros((len(fitted.weight), options))
    bias = np.full(options, NEVER)
    bias[seen] = 0
    scored = seen[-len(fitted.bias) :]  # Of two classes, only the second has a logit.
    weight[:, scored] = fitted.weight
    bias[scored] = fitted.bias
    return Linear(weight, bias)
