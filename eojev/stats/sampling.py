"""Whether some chips could be a random sample of all."""

import math
from collections.abc import Sequence

import numpy as np

FALSE_ALARMS = 1e-6


def is_lopsided(columns: Sequence[np.ndarray], sample: np.ndarray) -> bool:
    """Whether any column is spread so differently over the chips that `sample` marks that chance cannot explain it.

    It is the Kolmogorov-Smirnov distance, against the bound of Dvoretzky, Kiefer and Wolfowitz for a finite population.
    """
    drawn = np.count_nonzero(sample)
    if not (drawn and columns):
        return False
    undrawn_share = 1 - (drawn - 1) / len(sample)
    limit = math.sqrt(math.log(2 * len(columns) / FALSE_ALARMS) * undrawn_share / (2 * drawn))
    return any(_distance(column, column[sample]) > limit for column in columns)


def _distance(population: np.ndarray, sample: np.ndarray) -> float:
    population, sample = np.sort(population), np.sort(sample)
    gaps = []
    for side in ("left", "right"):
        expected = np.searchsorted(population, sample, side) / len(population)
        gaps.append(expected - np.searchsorted(sample, sample, side) / len(sample))
    return float(np.abs(gaps).max())
