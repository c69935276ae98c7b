"""Twins of scikit-learn's `LogisticRegression` and `Ridge` that hold only one block of rows at a time."""

from collections.abc import Callable, Iterable

import numpy as np
import scipy.linalg
from scipy.optimize import minimize
from scipy.special import log_softmax

from eojev.core.progress import progress

MOST_STEPS = 300
TOLERANCE = 1e-4  # of the gradient

# Each call goes through all rows once, as pairs of row numbers and a new [rows, columns] float64 matrix of them.
Blocks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


def logistic(blocks: Blocks, columns: int, classes: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the bias, for `classes` numbered from 0. Of two classes, only the second has a logit."""
    class_count = classes.max() + 1
    free = 1 if class_count == 2 else class_count

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = parameters[:-free].reshape(columns, free), parameters[-free:]
        loss = penalty * np.sum(weight**2) / 2
        weight_gradient, bias_gradient = penalty * weight, np.zeros(free)
        for rows, x in blocks():
            logits = np.zeros((len(rows), class_count))
            logits[:, -free:] = x @ weight + bias
            log_probabilities = log_softmax(logits, axis=1)
            is_true = classes[rows, None] == np.arange(class_count)
            loss -= log_probabilities[is_true].sum()
            errors = (np.exp(log_probabilities) - is_true)[:, -free:]
            weight_gradient += (errors.T @ x).T
            bias_gradient += errors.sum(0)
        bar.update()
        return loss / len(classes), np.append(weight_gradient, bias_gradient) / len(classes)

    limits = {"maxiter": MOST_STEPS, "gtol": TOLERANCE, "ftol": 64 * np.finfo(float).eps}
    with progress(None, "Fitting", unit=" passes", delay=3) as bar:
        start = np.zeros((columns + 1) * free)
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits).x
    return found[:-free].reshape(columns, free), found[-free:]


def ridge(blocks: Blocks, columns: int, values: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the bias, from the normal equations. The columns must have a mean of zero."""
    mean = values.mean()
    gram = np.zeros((columns, columns), order="F")
    moments = np.zeros(columns)
    with progress(None, "Fitting", total=len(values), unit=" labels", delay=3) as bar:
        for rows, x in blocks():
            # Adds x.T @ x to the upper triangle in place. A second matrix of this size may not fit.
            gram = scipy.linalg.blas.dsyrk(1.0, x.T, beta=1.0, c=gram, overwrite_c=True)
            moments += (values[rows] - mean) @ x
            bar.update(len(rows))
    gram[np.diag_indices(columns)] += penalty
    weight = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram, overwrite_a=True), moments)
    return weight[:, None], np.array([mean])
