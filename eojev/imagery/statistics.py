"""What can be said about a chip with no model."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

_LEVELS = np.arange(256)


def colour_statistics(images: Sequence[Image.Image], valid: np.ndarray | None = None) -> np.ndarray:
    """The mean, deviation and 10th, 50th and 90th percentile of each channel of each image."""
    mask = None if valid is None or valid.all() else Image.fromarray(valid)
    shares = np.array([image.histogram(mask) for image in images], float).reshape(-1, 256)
    shares /= shares.sum(1, keepdims=True)
    mean = shares @ _LEVELS
    deviation = np.sqrt(np.maximum(shares @ _LEVELS**2 - mean**2, 0))
    percentiles = [(shares.cumsum(1) >= share).argmax(1) for share in (0.1, 0.5, 0.9)]
    return np.column_stack([mean, deviation, *percentiles]).ravel()


def mean_and_deviation(bands: np.ndarray) -> np.ndarray:
    """Of each band of [bands, height, width], without its NaNs. A band with nothing else gives NaN."""
    found = np.full((len(bands), 2), np.nan)
    for row, band in zip(found, bands.reshape(len(bands), -1), strict=True):
        total = band.sum()
        values = band[~np.isnan(band)] if np.isnan(total) else band
        if values.size:
            mean = (values.sum() if np.isnan(total) else total) / values.size
            centred = values - mean
            row[:] = mean, np.sqrt(np.einsum("i,i", centred, centred) / values.size)
    return found.ravel()
