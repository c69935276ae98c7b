"""How unlike some known chips a chip is, by its features alone.

Two distances add up. One is what the principal components of the known chips leave over, which finds most with a
network's many features. The other is to the nearest known chip, which is all there is with a few statistics.
"""

from typing import NamedTuple

import numpy as np

from eojev.core.halves import as_float32

COMPONENTS = 64
NEIGHBOURS = 10
FOLDS = 5
FEW_CHIPS = 14  # The largest score of a few says little. With this many the limit doubles, and with 100 gains 2%.
MOST_SHIFT = 0.3  # squared, in variances. Two halves of a forest site are up to 0.15 apart, and two sites from 0.7.
TINY = 1e-3  # in standard deviations


class KnownChips(NamedTuple):
    mean: np.ndarray  # [features]
    scale: np.ndarray
    components: np.ndarray  # [features, components]
    weights: np.ndarray  # [components]. Those along which the chips vary widely count for less.
    points: np.ndarray  # [chips, components], weighted
    spacing: np.ndarray  # [chips]: how far apart they lie around each, where 1 is usual

    @classmethod
    def of(cls, features: np.ndarray) -> "KnownChips":
        """From [chips, features], in which NaN is a missing value."""
        is_known = np.isfinite(features)
        counts = np.maximum(is_known.sum(0), 1)
        mean = features.sum(0, where=is_known) / counts
        centred = np.where(is_known, features - mean, 0)
        deviation = np.sqrt(_squared_lengths(centred.T) / counts)
        scale = deviation + TINY * (deviation.mean() or 1)
        standard = centred / scale
        components, squares = _principal_components(standard, min(COMPONENTS, len(features) // 2))
        weights = 1 / np.sqrt(1 + squares / len(features))
        points = standard @ components * weights
        nearest = np.sort(_distances_among(points), axis=1)[:, 1 : NEIGHBOURS + 1]
        spacing = nearest.mean(1)
        spacing += 0.1 * spacing.mean() + TINY  # Copies of one picture lie no distance apart.
        arrays = mean, scale, components, weights, points, spacing / np.median(spacing)
        return cls(*(array.astype(np.float32) for array in arrays))

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """For each row."""
        standard = self._standardised(features)
        along = standard @ self.components
        left_over = np.maximum(_squared_lengths(standard) - _squared_lengths(along), 0)
        placed = along * self.weights
        # A row's own length adds the same to all its distances, so it has no say in which is least.
        closeness = placed @ self.points.T
        closeness -= _squared_lengths(self.points) / 2
        nearest = closeness.argmax(1)
        return np.sqrt(left_over + _squared_lengths(placed - self.points[nearest]) / self.spacing[nearest])

    def placed(self, features: np.ndarray) -> np.ndarray:
        """Among `points`."""
        return self._standardised(features) @ self.components * self.weights

    def is_shifted(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each group of placed chips, whether its centre is further from that of the known ones than by chance."""
        counts = np.maximum(counts, 1)
        shifts = _squared_lengths(sums / counts[:, None])
        by_chance = 3 * (1 / counts + 1 / len(self.points))
        return shifts > (MOST_SHIFT + by_chance) * self.points.var(0).sum()

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        """A missing value counts as the mean."""
        standard = as_float32(features)
        standard -= self.mean
        standard /= self.scale
        np.copyto(standard, 0, where=np.isnan(standard))
        return standard


def usual_limit(features: np.ndarray, share_above: float) -> float:
    """The novelty that only `share_above` of further chips like these will pass."""
    fold = np.arange(len(features)) % FOLDS
    scores = [KnownChips.of(features[fold != each]).novelty(features[fold == each]) for each in range(FOLDS)]
    limit = np.quantile(np.concatenate(scores), 1 - share_above, method="higher")
    return float(max(limit * (1 + (FEW_CHIPS / len(features)) ** 2), 0.1))


def _principal_components(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """[features, components], and the sum of squares along each. They come from the smaller of two products."""
    is_wide = len(rows) < rows.shape[1]
    squares, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = np.flatnonzero(squares > TINY)[::-1][:most]
    squares, vectors = squares[kept], vectors[:, kept]
    return (rows.T @ vectors / np.sqrt(squares) if is_wide else vectors), squares


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _distances_among(rows: np.ndarray) -> np.ndarray:
    lengths = _squared_lengths(rows)
    squares = lengths + lengths[:, None] - 2 * (rows @ rows.T)
    return np.sqrt(np.maximum(squares, 0))
