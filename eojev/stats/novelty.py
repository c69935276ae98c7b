"""How unlike some known chips a chip is, by its features alone.

Two distances add up. One is what the principal components of the known chips leave over, which finds most with a
network's many features. The other is to the nearest known chip, which is all there is with a few statistics.
"""

from typing import NamedTuple

import numpy as np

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
        known = np.ma.masked_invalid(features)
        mean, deviation = known.mean(0).filled(0), known.std(0).filled(0)
        scale = deviation + TINY * (deviation.mean() or 1)
        standard = np.nan_to_num((features - mean) / scale)
        # From the chips' products with each other, since there are fewer chips than a network has features.
        squares, vectors = np.linalg.eigh(standard @ standard.T)
        kept = np.flatnonzero(squares > TINY)[::-1][: min(COMPONENTS, len(features) // 2)]
        components = standard.T @ vectors[:, kept] / np.sqrt(squares[kept])
        weights = 1 / np.sqrt(1 + squares[kept] / len(features))
        points = standard @ components * weights
        nearest = np.sort(_squared_distances(points, points), axis=1)[:, 1 : NEIGHBOURS + 1]
        spacing = np.sqrt(nearest).mean(1)
        spacing += 0.1 * spacing.mean() + TINY  # Copies of one picture lie no distance apart.
        arrays = mean, scale, components, weights, points, spacing / np.median(spacing)
        return cls(*(array.astype(np.float32) for array in arrays))

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """For each row."""
        standard = self._standardised(features)
        along = standard @ self.components
        left_over = np.maximum(_squared_lengths(standard) - _squared_lengths(along), 0)
        distances = _squared_distances(along * self.weights, self.points)
        nearest = distances.argmin(1)
        return np.sqrt(left_over + distances[np.arange(len(features)), nearest] / self.spacing[nearest])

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
        standard = features.astype(np.float32)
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


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = rows @ (-2 * others.T)
    squares += _squared_lengths(others)
    squares += _squared_lengths(rows)[:, None]
    return np.maximum(squares, 0, out=squares)
