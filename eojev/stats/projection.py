"""Features as short vectors of length 1, whose products say how alike two chips are."""

from typing import NamedTuple

import numpy as np

from eojev.core.halves import as_float32

DIMENSIONS = 128


class Projection(NamedTuple):
    """Standardises, and keeps the leading principal components."""

    mean: np.ndarray  # [features]
    axes: np.ndarray  # [features, dimensions], with the scaling folded in

    @classmethod
    def of(cls, x: np.ndarray) -> "Projection":
        x = np.nan_to_num(x.astype(np.float32))
        mean, deviation = x.mean(0), x.std(0)
        scale = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
        if x.shape[1] <= DIMENSIONS:
            return cls(mean, np.diag(1 / scale))
        from sklearn.utils.extmath import randomized_svd  # slow to import, and a stored index needs none

        _, _, components = randomized_svd((x - mean) / scale, min(DIMENSIONS, len(x)), random_state=0)
        return cls(mean, np.ascontiguousarray(components.T / scale[:, None]))

    def directions(self, x: np.ndarray) -> np.ndarray:
        """[rows, dimensions]"""
        centred = as_float32(x)
        centred -= self.mean
        return unit(np.nan_to_num(centred @ self.axes))


def unit(x: np.ndarray) -> np.ndarray:
    """Along the last axis. What has no length stays zero."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
