"""Stops a recipe that would turn real ground all black or all white."""

from collections.abc import Iterator, Sequence

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.errors import RenderingError
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.rendering import Rendering

LEVELS_FROM_THE_END = 2  # of 255, that still count as black or as white
MOST_BLANK = 0.95
MOST_BLANK_BY_CHOICE = 0.999  # Someone who gives a range may want to see only the brightest things.
# In reflectance. Desert, snow and cloud are rightly white, but Landsat's numbers taken for Sentinel-2's start at 0.73.
BRIGHTEST_DARKEST_GROUND = 0.7
BRIGHTEST_CLOUD = 1.6


def refuse_blank(
    products: Sequence[Product], rendering: Rendering, options: RenderOptions, area: GeoBox | None
) -> None:
    """It is enough that one band of one product shows something."""
    if rendering.curve in ("stretch", "palette") or rendering.is_untouched:
        return
    blank = []
    for (low, high), values in _samples(products, rendering, area):
        if not values.size or values.min() == values.max():
            continue
        margin = (high - low) * LEVELS_FROM_THE_END / 255
        share = np.mean((values <= low + margin) | (values >= high - margin))
        if share <= (MOST_BLANK_BY_CHOICE if options.range else MOST_BLANK):
            return
        is_white = np.median(values) > low + margin
        if is_white and _is_bright_ground(values, rendering, options):
            return
        blank.append(("white" if is_white else "black", values))
    if blank:
        colour, values = blank[0]
        darkest, brightest = np.percentile(values, (2, 98))
        raise RenderingError(
            f"{products[0].name} would be all {colour}: its values come to {darkest:.4g} to {brightest:.4g} under "
            f"the recipe ({rendering.describe()}). Check --sensor, --scale and --offset, or give a --range that fits"
        )


def _samples(
    products: Sequence[Product], rendering: Rendering, area: GeoBox | None
) -> Iterator[tuple[tuple[float, float], np.ndarray]]:
    """Each shown band's range and values: first where the chips are, and then all over, in case that is cloud."""
    for where in [None] if area is None else [area, None]:
        for product in products:
            for channel, position in enumerate(rendering.positions):
                values = rendering.physical(product.bands[position].sample(where))
                yield rendering.ranges[channel % len(rendering.ranges)], values


def _is_bright_ground(reflectance: np.ndarray, rendering: Rendering, options: RenderOptions) -> bool:
    if rendering.curve != "linear" or options.range:
        return False
    sensor_is_certain = options.sensor is None and options.scale is None
    limit = BRIGHTEST_CLOUD if sensor_is_certain else BRIGHTEST_DARKEST_GROUND
    return bool(np.percentile(reflectance, 1) < limit)
