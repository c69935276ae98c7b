"""What can be said about a chip with no model."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageStat

from eojev.core.features import COLOUR, TEXTURE, FeatureSpec

PERCENTILE_SHARES = (0.1, 0.5, 0.9)
THUMBNAIL_SIDE = 32
TEXTURE_DISTANCES = (1, 2, 4)  # in a thumbnail's pixels, each twice the last
_LEVELS = np.arange(256)


def picture_statistics(
    pictures: Sequence[np.ndarray], valid: np.ndarray | None = None
) -> dict[FeatureSpec, np.ndarray]:
    """Of a chip's RGB pictures. `valid` marks the pixels that count, of which there must be some."""
    images = [Image.fromarray(pixels) for pixels in pictures]
    mask = None if valid is None or valid.all() else Image.fromarray(valid)
    textures = [_texture(_thumbnail(image, mask)) for image in images]
    return {COLOUR: _colour(images, mask), TEXTURE: np.concatenate(textures)}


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


def _colour(images: Sequence[Image.Image], mask: Image.Image | None) -> np.ndarray:
    """The mean, deviation and 10th, 50th and 90th percentile of each channel of each image."""
    histograms = [image.histogram(mask) for image in images]
    shares = np.array(histograms, float).reshape(-1, 256)
    shares /= shares.sum(1, keepdims=True)
    mean = shares @ _LEVELS
    deviation = np.sqrt(np.maximum(shares @ _LEVELS**2 - mean**2, 0))
    percentiles = [(shares.cumsum(1) >= share).argmax(1) for share in PERCENTILE_SHARES]
    return np.column_stack([mean, deviation, *percentiles]).ravel()


def _texture(grey: np.ndarray) -> np.ndarray:
    """At each distance: how much pixels differ, and the deviation and range left once smaller bright things are erased.

    By colour alone, one cloud looks like many white roofs.
    """
    found = []
    darkest = grey
    for distance in TEXTURE_DISTANCES:
        down = np.abs(grey[distance:] - grey[:-distance])
        across = np.abs(grey[:, distance:] - grey[:, :-distance])
        difference = (down.sum() + across.sum()) / (down.size + across.size)
        darkest = np.minimum(darkest[distance:], darkest[:-distance])
        darkest = np.minimum(darkest[:, distance:], darkest[:, :-distance])
        found += [difference, darkest.std(), np.ptp(darkest)]
    return np.array(found)


def _thumbnail(picture: Image.Image, mask: Image.Image | None) -> np.ndarray:
    """In grey, from a fixed number of sampled pixels, so that it costs the same at any size."""
    sampled_size = (2 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE)
    grey = picture.resize(sampled_size, Image.Resampling.NEAREST).convert("L")
    if mask:  # A gap gets the median, since its edge is not the ground's.
        mask = mask.resize(sampled_size, Image.Resampling.NEAREST)
        (median,) = ImageStat.Stat(grey, mask).median
        grey = Image.composite(grey, Image.new("L", sampled_size, median), mask)
    return np.asarray(grey.reduce(2), np.float32)
