"""What can be said about a chip with no model."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

PERCENTILE_SHARES = (0.1, 0.5, 0.9)
_LEVELS = np.arange(256)


def colour_statistics(pictures: Sequence[np.ndarray], valid: np.ndarray | None = None) -> np.ndarray:
    """The mean, deviation and 10th, 50th and 90th percentile of each channel of each RGB picture."""
    mask = None if valid is None or valid.all() else Image.fromarray(valid)
    histograms = [Image.fromarray(pixels).histogram(mask) for pixels in pictures]
    shares = np.array(histograms, float).reshape(-1, 256)
    shares /= shares.sum(1, keepdims=True)
    mean = shares @ _LEVELS
    deviation = np.sqrt(np.maximum(shares @ _LEVELS**2 - mean**2, 0))
    percentiles = [(shares.cumsum(1) >= share).argmax(1) for share in PERCENTILE_SHARES]
    return np.column_stack([mean, deviation, *percentiles]).ravel()


def mean_and_deviation(bands: np.ndarray) -> np.ndarray:
    """Of each band of [bands, height, width], without its NaNs. A band with nothing else gives NaN."""
    found = np.full((len(bands), 2), np.nan)
    for row, values in zip(found, bands.reshape(len(bands), -1), strict=True):
        total = values.sum()
        if np.isnan(total):  # The sum tells, so a band without gaps costs no search for them.
            values = values[~np.isnan(values)]
            total = values.sum()
        if values.size:
            mean = total / values.size
            centred = values - mean
            row[:] = mean, np.sqrt(np.einsum("i,i", centred, centred) / values.size)
    return found.ravel()
