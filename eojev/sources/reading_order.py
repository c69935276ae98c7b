"""An order for scattered footprints in which neighbours are read together."""

from collections.abc import Iterator

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.sources.framing import LARGEST_SIDE, SMALLEST_CHIP
from eojev.sources.spec import SourceSpec

PIXELS_HELD = 32_000_000  # of the chips that are read before the first of them is used
BLOCK = 2048


def nearby_first(
    chips: np.ndarray, boxes: np.ndarray, spec: SourceSpec, grid: GeoBox
) -> Iterator[tuple[list[int], list[int]]]:
    """Groups of `chips`, each as given and by place. `boxes` are the footprints' bounds in pixels, at any one time."""
    time, footprint = np.divmod(chips, len(boxes))
    west, south, east, north = boxes[footprint].T
    margin = max(spec.margin.pixels(grid)) if spec.margin else 0
    sides = 2 * np.maximum(east - west, north - south) + 2 * margin
    pixels = np.clip(sides, max((spec.tile or SMALLEST_CHIP).pixels(grid)), LARGEST_SIDE) ** 2
    starts = np.flatnonzero(np.diff(pixels.cumsum() // PIXELS_HELD)) + 1
    for group in np.split(np.arange(len(chips)), starts):
        order = np.lexsort((north[group], west[group] // BLOCK, north[group] // BLOCK, time[group]))
        yield chips[group].tolist(), chips[group[order]].tolist()
