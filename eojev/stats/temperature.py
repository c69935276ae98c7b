"""Temperature scaling: one number that makes probabilities as sure as they are right."""

import numpy as np

LOG_BOUNDS = (-3.0, 4.0)
# Scores that differ by less count as tied, so that a threshold means the same on every machine.
DECIMALS = 10


def fit_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The most probable one, under a mild prior: a few labels that are all right would drive it to zero."""
    # Slow to import, and applying a policy needs only the rest of this module.
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    def loss(log_temperature: float) -> float:
        log_probabilities = log_softmax(logits / np.exp(log_temperature), axis=1)
        return log_temperature**2 / 2 - log_probabilities[np.arange(len(truth)), truth].sum()

    return float(np.exp(minimize_scalar(loss, bounds=LOG_BOUNDS, method="bounded").x))


def top_probability(probabilities: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """Of each row of [rows, options], at that temperature."""
    ratios = (probabilities / probabilities.max(1, keepdims=True)) ** (1 / temperature)
    return np.round(1 / ratios.sum(1), DECIMALS)
