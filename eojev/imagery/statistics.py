"""What can be said about chips with no model.

Each step takes many chips at once. On one small chip, NumPy's calls would cost more than their work.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageStat

from eojev.core.features import COLOUR, TEXTURE, FeatureSpec

PERCENTILE_SHARES = (0.1, 0.5, 0.9)
THUMBNAIL_SIDE = 32
SAMPLED_SIDE = 2 * THUMBNAIL_SIDE
TEXTURE_DISTANCES = (1, 2, 4)  # in a thumbnail's pixels, each twice the last
_LEVELS = np.arange(256)

Statistics = dict[FeatureSpec, np.ndarray]


def picture_statistics(pictures: Sequence[np.ndarray], valid: np.ndarray | None = None) -> Statistics:
    """Of a chip's RGB pictures. `valid` marks the pixels that count, of which there must be some."""
    (statistics,) = statistics_of_chips([pictures], [valid])
    return statistics


def statistics_of_chips(chips: Sequence[Sequence[np.ndarray]], valids: Sequence[np.ndarray | None]) -> list[Statistics]:
    """`picture_statistics` of chips that have the same number of pictures."""
    histograms, thumbnails = [], []
    for pictures, valid in zip(chips, valids, strict=True):
        mask = None if valid is None or valid.all() else Image.fromarray(valid)
        for image in map(Image.fromarray, pictures):
            histograms.append(image.histogram(mask))
            thumbnails.append(_thumbnail(image, mask))
    colours = _colours(np.array(histograms, float).reshape(-1, 256)).reshape(len(chips), -1)
    textures = _textures(np.array(thumbnails, np.float32)).reshape(len(chips), -1)
    return [{COLOUR: colour, TEXTURE: texture} for colour, texture in zip(colours, textures, strict=True)]


def mean_and_deviation(bands: np.ndarray) -> np.ndarray:
    """[bands, height, width] to [bands, 2], without the NaNs. A band with nothing else gives NaN."""
    rows = bands.reshape(len(bands), -1)
    found = _moments(rows)
    # Only a band with gaps has no mean, so the others cost no search for them.
    for at in np.flatnonzero(np.isnan(found[:, 0])):
        values = rows[at][~np.isnan(rows[at])]
        if values.size:
            found[at] = _moments(values[None])
    return found


def _moments(rows: np.ndarray) -> np.ndarray:
    means = rows.sum(1) / rows.shape[1]
    centred = rows - means[:, None]
    return np.column_stack([means, np.sqrt(np.einsum("ij,ij->i", centred, centred) / rows.shape[1])])


def _colours(histograms: np.ndarray) -> np.ndarray:
    """The mean, deviation and 10th, 50th and 90th percentile of each channel, from [channels, 256] counts."""
    shares = histograms / histograms.sum(1, keepdims=True)
    mean = (shares * _LEVELS).sum(1)
    deviation = np.sqrt(np.maximum((shares * _LEVELS**2).sum(1) - mean**2, 0))
    up_to = shares.cumsum(1)
    percentiles = [(up_to >= share).argmax(1) for share in PERCENTILE_SHARES]
    return np.column_stack([mean, deviation, *percentiles])


def _textures(greys: np.ndarray) -> np.ndarray:
    """At each distance: how much pixels differ, and the deviation and range left once smaller bright things are erased.

    By colour alone, one cloud looks like many white roofs. `greys` is [pictures, side, side].
    """
    found = []
    darkest = greys
    for distance in TEXTURE_DISTANCES:
        down = np.abs(greys[:, distance:] - greys[:, :-distance])
        across = np.abs(greys[..., distance:] - greys[..., :-distance])
        difference = (down.sum((1, 2)) + across.sum((1, 2))) / (down[0].size + across[0].size)
        darkest = np.minimum(darkest[:, distance:], darkest[:, :-distance])
        darkest = np.minimum(darkest[..., distance:], darkest[..., :-distance])
        left = darkest.reshape(len(greys), -1)
        found += [difference, left.std(1), np.ptp(left, axis=1)]
    return np.column_stack(found)


def _thumbnail(picture: Image.Image, mask: Image.Image | None) -> np.ndarray:
    """In grey, from a fixed number of sampled pixels, so that it costs the same at any size."""
    sampled_size = (SAMPLED_SIDE, SAMPLED_SIDE)
    grey = picture.resize(sampled_size, Image.Resampling.NEAREST).convert("L")
    if mask:  # A gap gets the median, since its edge is not the ground's.
        mask = mask.resize(sampled_size, Image.Resampling.NEAREST)
        (median,) = ImageStat.Stat(grey, mask).median
        grey = Image.composite(grey, Image.new("L", sampled_size, median), mask)
    return np.asarray(grey.reduce(2))
