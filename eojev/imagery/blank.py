"""Stops a recipe that would turn real ground all black or all white."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.errors import RenderingError
from eojev.core.progress import progress
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Product
from eojev.imagery.rendering import Rendering

LEVELS_FROM_THE_END = 2  # of 255, that still count as black or as white
MOST_BLANK = 0.95
MOST_BLANK_BY_CHOICE = 0.999  # Someone who gives a range may want to see only the brightest things.
# In reflectance. Desert, snow and cloud are rightly white, but Landsat's numbers taken for Sentinel-2's start at 0.73.
BRIGHTEST_DARKEST_GROUND = 0.7
BRIGHTEST_CLOUD = 1.6


class Recipe(NamedTuple):
    products: Sequence[Product]
    options: RenderOptions
    rendering: Rendering


class _Blank(NamedTuple):
    message: str
    may_be_cloud: bool


def refuse_blank(recipes: Sequence[Recipe], area: GeoBox | None) -> None:
    """A scene that may be all cloud is let through if its recipe shows the ground of another."""
    findings = [_blank_of(recipe, area) for recipe in progress(recipes, "Checking colours", delay=2)]
    proven = {recipe.rendering.appearance() for recipe, blank in zip(recipes, findings, strict=True) if not blank}
    for recipe, blank in zip(recipes, findings, strict=True):
        if blank and not (blank.may_be_cloud and recipe.rendering.appearance() in proven):
            raise RenderingError(blank.message)


def _blank_of(recipe: Recipe, area: GeoBox | None) -> _Blank | None:
    """It is enough that one band of one product shows something."""
    products, options, rendering = recipe
    if rendering.curve in ("stretch", "palette") or rendering.is_untouched:
        return None
    first = None
    for (low, high), values in _samples(products, rendering, area):
        if not values.size or values.min() == values.max():
            continue
        margin = (high - low) * LEVELS_FROM_THE_END / 255
        share = np.mean((values <= low + margin) | (values >= high - margin))
        if share <= (MOST_BLANK_BY_CHOICE if options.range else MOST_BLANK):
            return None
        darkest, median, brightest = np.percentile(values, (1, 50, 99))
        is_white = median > low + margin
        may_be_cloud = is_white and rendering.curve == "linear" and not options.range and darkest < BRIGHTEST_CLOUD
        if may_be_cloud and (darkest < BRIGHTEST_DARKEST_GROUND or (products[0].is_recognised and not options.scale)):
            return None
        message = (
            f"{products[0].name} would be all {'white' if is_white else 'black'}: its values come to {darkest:.4g} to "
            f"{brightest:.4g} under the recipe ({rendering.describe()}). "
            "Check --sensor, --scale and --offset, or give a --range that fits"
        )
        first = first or _Blank(message, may_be_cloud)
    return first


def _samples(
    products: Sequence[Product], rendering: Rendering, area: GeoBox | None
) -> Iterator[tuple[tuple[float, float], np.ndarray]]:
    """Each shown band's range and values: first where the chips are, and then all over, in case that is cloud."""
    for where in [None] if area is None else [area, None]:
        for product in products:
            for channel, position in enumerate(rendering.positions):
                values = rendering.physical(product.bands[position].sample(where))
                yield rendering.ranges[channel % len(rendering.ranges)], values
