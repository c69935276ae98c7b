"""Whether a Sentinel-2 product carries the +1000 that ESA has added since processing baseline 04.00.

Some providers take it out again, so the date cannot tell. Getting it wrong brightens or blackens every chip, so the
pixels decide only where they prove it.
"""

import functools
import logging
from collections.abc import Sequence

import numpy as np
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.core.errors import RenderingError
from eojev.imagery.band_names import TRUE_COLOUR
from eojev.imagery.bands import position_of
from eojev.imagery.product import Offset, Product
from eojev.imagery.sensors import EUROSAT_STACK

log = logging.getLogger(__name__)

OFFSET = -1000.0
FIRST_DAY_WITH_AN_OFFSET = "2022-01-25"
REMEDY = "Give --offset -1000 if the values include it, or --offset 0 if not (in a task: render: {offset: ...})"

# With the offset, a shadow that was over-corrected reaches about 800.
WELL_UNDER_THE_OFFSET = 700
DARKEST_PERCENT = 2
# With the offset, a band that is near zero lies between these.
LOWEST_FLOOR, HIGHEST_FLOOR = 950, 1100
BRIGHTEST_WATER = 1200  # in the infrared
FEWEST_WATER_PIXELS = 5


def decide_offset(product: Product, area: GeoBox | None) -> Offset:
    """`area` is sampled as well as the whole product, which may be empty elsewhere."""
    pixels = _Evidence(product, area)
    declared = product.offset
    if declared is None:
        return _from_pixels(product, pixels)
    if against := pixels.against(declared.value):
        raise RenderingError(
            f"{product.name}: {declared.reason} gives an offset of {declared.value:g}, but {against}. {REMEDY}"
        )
    return Offset(declared.value, f"offset from {declared.reason}")


def refuse_offset_in_reflectance(product: Product, area: GeoBox | None) -> None:
    """People divide the stored numbers by 10,000 and forget it, and loaders take it out where that was done already."""
    pixels = _Evidence(product, area, stored_per_value=10_000)
    if pixels.is_far_under_zero():
        raise RenderingError(
            f"{product.name} holds reflectance, but its darkest values lie far under 0, as if Sentinel-2's offset "
            "were taken out twice. Give --scale 1 --offset 0.1 to undo that, or --offset 0 to go on as it is"
        )
    if pixels.for_an_offset():
        raise RenderingError(
            f"{product.name} holds reflectance, but its darkest bands lie at 0.1, as if Sentinel-2's offset were "
            "still in it. Give --scale 1 --offset -0.1 to take that out, or --offset 0 if it is not there"
        )


def check_one_offset(products: Sequence[Product], offset: float, area: GeoBox | None) -> None:
    """One that the user gives for several dates may suit only some of them."""
    varying = [each for each in products if each.sensor and each.sensor.offset is None and each.date]
    if len({str(each.date) < FIRST_DAY_WITH_AN_OFFSET for each in varying}) < 2:
        return
    remedy = "Leave --offset out or, for a cube, give it a coordinate BOA_ADD_OFFSET with that of each date"
    findings = [(product, _Evidence(product, area).against(offset)) for product in varying]
    unsuited = [(product, against) for product, against in findings if against]
    if 0 < len(unsuited) < len(varying):
        product, against = unsuited[0]
        raise RenderingError(f"{product.name} has no offset of {offset:g}, since {against}. {remedy}")
    log.warning(
        "All dates get the offset %g, though Sentinel-2's changed on %s. %s.", offset, FIRST_DAY_WITH_AN_OFFSET, remedy
    )


def _from_pixels(product: Product, pixels: "_Evidence") -> Offset:
    if proof := pixels.proof_of_no_offset():
        return Offset(0.0, f"no offset, since {proof}")
    if proof := pixels.for_an_offset():
        return Offset(OFFSET, f"offset inferred, since {proof} (--offset 0 overrides)")
    if not pixels.has_any():
        return Offset(0.0, "no offset, since no valid pixel was found")
    raise RenderingError(
        f"{product.name}: no metadata says whether the values include Sentinel-2's offset of 1000, and its pixels "
        f"do not prove it either way, since bright ground would look the same. {REMEDY}"
    )


class _Evidence:
    """Each finding is a clause for a message, or None. Bands are read only as they are needed."""

    def __init__(self, product: Product, area: GeoBox | None, stored_per_value: float = 1) -> None:
        self._product = product
        self._stored_per_value = stored_per_value
        self._areas = [None] if area is None else [None, area]
        self._sampled = functools.cache(self._sample)

    def proof_of_no_offset(self) -> str | None:
        for position in dict.fromkeys([*self._positions("B10", *TRUE_COLOUR), *self._spectral()]):
            darkest = self._percentile(position, DARKEST_PERCENT)
            if darkest < WELL_UNDER_THE_OFFSET:
                return f"values go down to {darkest:.0f}"
        return None

    def against(self, offset: float) -> str | None:
        return self.against_an_offset() if offset <= OFFSET / 2 else self.for_an_offset()

    def against_an_offset(self) -> str | None:
        """Enough to doubt metadata, if not to decide without it."""
        for position in self._positions(*TRUE_COLOUR) or self._spectral()[:3]:
            darkest = self._percentile(position, DARKEST_PERCENT)
            if darkest < WELL_UNDER_THE_OFFSET or self._percentile(position, 50) < LOWEST_FLOOR:
                return f"the darkest values are near {darkest:.0f}"
        return None

    def for_an_offset(self) -> str | None:
        for cirrus in self._positions("B10"):
            floor = self._percentile(cirrus, DARKEST_PERCENT)
            return f"the cirrus band goes no lower than {floor:.0f}" if LOWEST_FLOOR < floor < HIGHEST_FLOOR else None
        if self._has_water_at_the_floor() and not self.against_an_offset():
            return "infrared over water goes no lower than about 1000"
        return None

    def is_far_under_zero(self) -> bool:
        darkest = [self._percentile(position, DARKEST_PERCENT) for position in self._positions(*TRUE_COLOUR)]
        return any(value < WELL_UNDER_THE_OFFSET + OFFSET for value in darkest)

    def has_any(self) -> bool:
        return any(self._product.lead_band.sample(area).size for area in self._areas)

    def _has_water_at_the_floor(self) -> bool:
        shortwave, near = self._positions("B11", "B12"), self._positions("B8A", "nir")[:1]
        if len(shortwave) < 2 or not near:
            return False
        if not all(LOWEST_FLOOR < self._percentile(position, 0.01) < HIGHEST_FLOOR for position in shortwave):
            return False
        infrared = [self._sampled(position) for position in (*shortwave, *near)]
        alike = [values for values in infrared if values.shape == infrared[0].shape]
        return int(np.count_nonzero(np.max(alike, axis=0) < BRIGHTEST_WATER)) >= FEWEST_WATER_PIXELS

    def _positions(self, *names: str) -> list[int]:
        found = [position_of(name, self._product.names, self._product.sensor) for name in names]
        return [position for position in found if position is not None]

    def _spectral(self) -> list[int]:
        if not any(self._product.names):
            return list(range(len(self._product.bands)))
        return self._positions(*EUROSAT_STACK)

    def _percentile(self, position: int, percent: float) -> float:
        """NaN, which proves nothing, for a band with no values."""
        values = self._sampled(position)
        values = values[np.isfinite(values)]
        return float(np.percentile(values, percent)) if values.size else np.nan

    def _sample(self, position: int) -> np.ndarray:
        """With NaN for no data, so that bands on one grid stay aligned."""
        band = self._product.bands[position]
        try:
            windows = [window for area in self._areas for window in band.sample_windows(area)]
        except ImageError:
            if position in self._positions(*TRUE_COLOUR):
                raise
            return np.empty(0)  # A STAC item may list bands that are out of reach.
        values = np.concatenate([_inside(window).ravel() for window in windows]) * self._stored_per_value
        # An unnamed band of small numbers is a cloud probability or a class, not light.
        return np.empty(0) if band.name is None and not (values > 255).any() else values


def _inside(window: np.ndarray) -> np.ndarray:
    """Without the pixels beside a gap or the window's border. At a swath's edge they are blended with zero."""
    if min(window.shape) < 3:
        return window
    is_gap = np.isnan(window)
    beside = is_gap[:, :-2] | is_gap[:, 1:-1] | is_gap[:, 2:]
    around = beside[:-2] | beside[1:-1] | beside[2:]
    return np.where(around, np.nan, window[1:-1, 1:-1])
