"""Twins of scikit-learn's `LogisticRegression` and `Ridge` that hold only one block of rows at a time."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax

from eojev.core.progress import progress

MOST_STEPS = 300
TOLERANCE = 1e-4  # of the gradient
# A guess at the mean of p (1 - p), and how many rows tell how the columns vary. They set the speed, not the result.
CURVATURE = 0.05
ROWS_PER_COLUMN = 8

# Each call goes through all rows once, as pairs of row numbers and a new [rows, columns] float64 matrix of them.
Blocks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


def logistic(blocks: Blocks, columns: int, classes: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the bias, for `classes` numbered from 0. Of two classes, only the second has a logit.

    A step costs a pass over all rows, and correlated columns would make L-BFGS take hundreds. So it works on the
    weights of whitened columns.
    """
    logits = 1 if classes.max() == 1 else classes.max() + 1
    whitening = _whitening(blocks, columns, len(classes), penalty)

    def unpacked(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        whitened, bias = parameters[:-logits].reshape(columns, logits), parameters[-logits:]
        return solve_triangular(whitening, whitened, check_finite=False), bias

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        loss, of_weight, of_bias = _loss_and_gradients(blocks, classes, penalty, *unpacked(parameters))
        bar.update()
        return loss, np.append(solve_triangular(whitening, of_weight, trans="T", check_finite=False), of_bias)

    start = np.zeros((columns + 1) * logits)
    limits = {"maxiter": MOST_STEPS, "gtol": TOLERANCE, "ftol": 64 * np.finfo(float).eps}
    with progress(None, "Fitting", unit=" passes", delay=3) as bar:
        return unpacked(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits).x)


def ridge(blocks: Blocks, columns: int, values: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the bias, from the normal equations. The columns must have a mean of zero."""
    mean = values.mean()
    gram = np.zeros((columns, columns), order="F")
    moments = np.zeros(columns)
    with progress(None, "Fitting", total=len(values), unit=" labels", delay=3) as bar:
        for rows, x in blocks():
            _add_products(gram, x)
            moments += (values[rows] - mean) @ x
            bar.update(len(rows))
    weight = cho_solve((_root_of(gram, penalty), False), moments)
    return weight[:, None], np.array([mean])


def _loss_and_gradients(
    blocks: Blocks, classes: np.ndarray, penalty: float, weight: np.ndarray, bias: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The penalised log loss for each row, and its gradients by the weight and by the bias."""
    class_count = classes.max() + 1
    loss = penalty * np.sum(weight**2) / 2
    of_weight, of_bias = penalty * weight, np.zeros(len(bias))
    for rows, x in blocks():
        logits = np.zeros((len(rows), class_count))
        logits[:, -len(bias) :] = x @ weight + bias
        log_probabilities = log_softmax(logits, axis=1)
        is_true = classes[rows, None] == np.arange(class_count)
        loss -= log_probabilities[is_true].sum()
        errors = (np.exp(log_probabilities) - is_true)[:, -len(bias) :]
        of_weight += (errors.T @ x).T
        of_bias += errors.sum(0)
    return loss / len(classes), of_weight / len(classes), of_bias / len(classes)


def _whitening(blocks: Blocks, columns: int, row_count: int, penalty: float) -> np.ndarray:
    """The root of roughly the loss's Hessian, in units of the curvature."""
    step = max(1, row_count // (ROWS_PER_COLUMN * columns))
    gram = np.zeros((columns, columns), order="F")
    sampled = 0
    for _, x in blocks():
        _add_products(gram, x[::step])
        sampled += len(x[::step])
    gram /= sampled
    return _root_of(gram, penalty / row_count / CURVATURE)


def _add_products(gram: np.ndarray, x: np.ndarray) -> None:
    """Adds x.T @ x to the upper triangle in place. A second matrix of that size may not fit."""
    blas.dsyrk(1.0, x.T, beta=1.0, c=gram, overwrite_c=True)


def _root_of(gram: np.ndarray, penalty: float) -> np.ndarray:
    """The upper Cholesky factor, once the penalty is on the diagonal. It overwrites `gram`."""
    gram[np.diag_indices(len(gram))] += penalty
    return cholesky(gram, overwrite_a=True, check_finite=False)
