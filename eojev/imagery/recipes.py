"""Decides each product's rendering, once.

A stretch is measured on all the products together. Stretched one by one, water and cloud both become grey noise,
and a change in brightness between two dates disappears.
"""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.errors import RenderingError
from eojev.imagery.bands import choose_bands, is_true_colour, name_bands
from eojev.imagery.offset import decide_offset
from eojev.imagery.product import Product
from eojev.imagery.rendering import Range, Rendering, RenderOptions
from eojev.imagery.scene import Scene
from eojev.imagery.sensors import TRUE_COLOUR, Sensor, choose_sensor

log = logging.getLogger(__name__)

VISIBLE_RANGE = (0.0, 0.275)  # of reflectance, as in EuroSAT
INFRARED_RANGE = (0.0, 0.55)  # Leaves reflect too much of it for the visible range.
RADAR_RANGES = ((-25.0, 0.0), (-30.0, -5.0), (0.0, 15.0))  # dB: like-polarised, cross-polarised, their difference
STRETCH_PERCENTILES = (2, 98)


class Group(NamedTuple):
    """Products that count as one source, such as the chips of one folder, with the options that apply to them."""

    products: Sequence[Product]
    options: RenderOptions


def scenes_of(products: Sequence[Product], options: Sequence[RenderOptions], area: GeoBox | None = None) -> list[Scene]:
    """Each product under its own options. They will be seen together, so they share any stretch."""
    groups = [Group([product], own) for product, own in zip(products, options, strict=True)]
    return list(map(Scene, products, decide_renderings(groups, area)))


def decide_renderings(groups: Sequence[Group], area: GeoBox | None = None) -> list[Rendering]:
    """One rendering for each group. `area` limits what is sampled."""
    renderings = [_recipe(group.products, group.options, area) for group in groups]
    stretched_together: dict[Hashable, list[int]] = defaultdict(list)
    for number, (group, rendering) in enumerate(zip(groups, renderings, strict=True)):
        if rendering.curve == "stretch":
            header = group.products[0].bands[rendering.positions[0]].raster.header
            stretched_together[len(rendering.bands), rendering.scale, header.holds_integers].append(number)
    for numbers in stretched_together.values():
        samples = []
        for number in numbers:
            stored = _sample(groups[number].products, renderings[number].positions, area)
            samples.append(renderings[number].physical(stored))
        stretch = _stretch(np.concatenate(samples))
        for number in numbers:
            renderings[number] = renderings[number].model_copy(update={"ranges": (stretch,)})
    return renderings


def kind_of(product: Product) -> Hashable:
    """Products of one kind are stored alike, so one rendering fits them all."""
    header = product.lead.header
    names = tuple(band.name for band in product.bands)
    return names, header.dtype, header.bits, header.scaling, bool(header.palette), product.offset


def report(named: Sequence[tuple[str, Rendering]]) -> None:
    """Tell the user what the model will see."""
    for name, rendering in named:
        log.log(logging.INFO if rendering.is_untouched else logging.WARNING, "%s: %s", name, rendering.describe())
    if not all(rendering.looks_like_a_photo for _, rendering in named):
        log.warning("EO-Jev was trained on true-colour images only. Check its answers on radar and false colour.")


def _recipe(products: Sequence[Product], options: RenderOptions, area: GeoBox | None) -> Rendering:
    product = products[0]
    sensor = choose_sensor(options.sensor, product.sensor)
    names = name_bands(product, sensor)
    already_rendered = len(names) <= 4 and product.lead.header.dtype == "uint8"
    if already_rendered and sensor and sensor.kind != "display":
        sensor, names = None, name_bands(product, None)  # such as a JPEG made from Sentinel-2
        are_numbers = all(band.isdecimal() for band in options.bands or ())
        options = RenderOptions(bands=options.bands if are_numbers else None)
    positions = choose_bands(product, names, sensor, options.bands)
    first_band = product.bands[positions[0]]
    header = first_band.raster.header
    shown = [names[position] for position in positions]
    fields: dict[str, Any]
    if header.palette:
        fields = {"curve": "palette"}
    elif header.dtype == "uint8":
        fields = {"curve": "display", "ranges": ((0, 2 ** (header.bits or 8) - 1),)}
    elif sensor and sensor.kind == "radar":
        fields = _radar(sensor, product, header.holds_integers, _sample(products, positions, area), len(positions))
    elif sensor and sensor.kind == "reflectance":
        fields = _reflectance(sensor, products, names, positions, options, area)
    else:
        scale, offset = header.scale_and_offset(first_band.index)
        fields = {"curve": "linear", "scale": scale, "offset": offset / scale}
        if not options.range:
            fields |= {"curve": "stretch", "reasons": ("one stretch for the whole source, as no sensor is known",)}
    fields |= options.model_dump(include={"scale", "offset"}, exclude_none=True)
    if options.range:
        fields["ranges"] = (options.range,)
    return Rendering(
        sensor=sensor.name if sensor else None,
        bands=tuple(name or f"band {position + 1}" for name, position in zip(shown, positions, strict=True)),
        positions=positions,
        false_colour=not is_true_colour(shown, sensor) and (sensor is not None or "red" in names),
        **fields,
    )


def _reflectance(
    sensor: Sensor,
    products: Sequence[Product],
    names: Sequence[str | None],
    positions: Sequence[int],
    options: RenderOptions,
    area: GeoBox | None,
) -> dict[str, Any]:
    visible = {None, "B01", *TRUE_COLOUR, *map(sensor.band_called, TRUE_COLOUR)}
    ranges = tuple(VISIBLE_RANGE if names[position] in visible else INFRARED_RANGE for position in positions)
    fields = {"curve": "linear", "ranges": ranges, "scale": sensor.scale, "offset": sensor.offset or 0.0}
    if not products[0].bands[positions[0]].raster.header.holds_integers:
        values = _sample(products, positions, area)
        if values.size and np.percentile(values, 99) < 3:
            return fields | {"scale": 1.0, "offset": 0.0, "reasons": ("the values are already reflectance",)}
    if sensor.offset is None and options.offset is None:
        offset, reason = decide_offset(products, names, positions, area)
        return fields | {"offset": offset, "reasons": (reason,)}
    return fields


def _radar(sensor: Sensor, product: Product, integers: bool, values: np.ndarray, count: int) -> dict[str, Any]:
    ranges = RADAR_RANGES if count == 2 else RADAR_RANGES[:1]
    median = np.median(values) if values.size else -1
    if -60 < median < 0:
        return {"curve": "decibels", "ranges": ranges}
    if sensor.name == "palsar2" and (integers or median > 30):
        return {"curve": "amplitude", "ranges": ranges, "reasons": ("converted from amplitude",)}
    if integers or not 0 <= median <= 30:
        raise RenderingError(
            f"{product.name} is not calibrated backscatter in dB or linear power; calibrate it first, "
            "or name the sensor palsar2 if it holds PALSAR-2 amplitudes"
        )
    return {"curve": "power", "ranges": ranges, "reasons": ("converted from linear power",)}


def _sample(products: Sequence[Product], positions: Sequence[int], area: GeoBox | None) -> np.ndarray:
    bands = [product.bands[position] for product in products for position in positions]
    return np.concatenate([band.sample(area) for band in bands])


def _stretch(values: np.ndarray) -> Range:
    """The same for all three channels, which keeps their balance."""
    if not values.size:
        raise RenderingError("no valid pixel was found to measure a stretch on; give --range LOW,HIGH or --aoi")
    for low, high in (np.percentile(values, STRETCH_PERCENTILES), (values.min(), values.max())):
        if low < high:
            return float(low), float(high)
    return float(low - abs(low) - 1), float(high + abs(high) + 1)
