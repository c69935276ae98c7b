"""Decides each product's rendering, once.

A stretch is measured on all the products together. Stretched one by one, water and cloud both become grey noise,
and a change in brightness between two dates disappears.
"""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.errors import RenderingError
from eojev.core.progress import progress
from eojev.imagery.band_names import TRUE_COLOUR
from eojev.imagery.bands import as_product_of, choose_bands, is_called, is_true_colour
from eojev.imagery.blank import Recipe, refuse_blank
from eojev.imagery.offset import decide_offset, refuse_offset_in_reflectance
from eojev.imagery.options import RenderOptions
from eojev.imagery.product import Band, Product
from eojev.imagery.radar import radar_fields
from eojev.imagery.rendering import VISIBLE_RANGE, Range, Rendering
from eojev.imagery.scene import Scene
from eojev.imagery.sensors import Sensor

log = logging.getLogger(__name__)

INFRARED_RANGE = (0.0, 0.55)  # Leaves reflect too much of it for the visible range.
HIGHEST_REFLECTANCE = 3
STRETCH_PERCENTILES = (2, 98)
MOST_VALUES_STRETCHED = 40_000_000
SOURCES_NAMED = 3

Fields = dict[str, Any]  # of a `Rendering`


class Group(NamedTuple):
    """Identified products that count as one source, such as the chips of a folder, with the options for them."""

    products: Sequence[Product]
    options: RenderOptions


def scenes_of(products: Sequence[Product], options: Sequence[RenderOptions], area: GeoBox | None = None) -> list[Scene]:
    """Each product under its own options. They will be seen together, so they share any stretch."""
    pairs = progress(list(zip(products, options, strict=True)), "Checking scenes", delay=2)
    groups = [Group([identify(product, own, area)], own) for product, own in pairs]
    renderings = decide_renderings(groups, area)
    return [Scene(group.products[0], rendering) for group, rendering in zip(groups, renderings, strict=True)]


def identify(product: Product, options: RenderOptions, area: GeoBox | None = None) -> Product:
    """With its sensor, the names of its bands, and Sentinel-2's offset settled."""
    sensor = options.sensor_given(product.sensor)
    if sensor is None or _is_a_picture_made_from(sensor, product):
        return product
    product = as_product_of(sensor, product)
    needs_an_offset = sensor.offset is None and options.offset is None and product.lead.header.dtype != "uint8"
    if not needs_an_offset:
        return product
    if _holds_reflectance([product.lead_band], area):
        refuse_offset_in_reflectance(product, area)
        return product
    return replace(product, offset=decide_offset(product, area))


def decide_renderings(groups: Sequence[Group], area: GeoBox | None = None) -> list[Rendering]:
    """One rendering for each group. `area` limits what is sampled."""
    renderings = [_recipe(group, area) for group in progress(groups, "Choosing colours", delay=2)]
    refuse_blank([Recipe(*group, rendering) for group, rendering in zip(groups, renderings, strict=True)], area)
    stretched_together: dict[Hashable, list[int]] = defaultdict(list)
    for number, (group, rendering) in enumerate(zip(groups, renderings, strict=True)):
        if rendering.curve == "stretch":
            header = group.products[0].bands[rendering.positions[0]].raster.header
            stretched_together[len(rendering.bands), rendering.scale, header.holds_integers].append(number)
    for numbers in stretched_together.values():
        samples = []
        for number in progress(numbers, "Measuring a stretch", delay=2):
            rendering = renderings[number]
            stored = np.concatenate([_sample(groups[number].products, at, area) for at in rendering.positions])
            step = math.ceil(stored.size * len(numbers) / MOST_VALUES_STRETCHED) or 1
            samples.append(rendering.physical(stored[::step]))
        stretch = _stretch(np.concatenate(samples))
        for number in numbers:
            renderings[number] = renderings[number].model_copy(update={"ranges": (stretch,)})
    return renderings


def kind_of(product: Product) -> Hashable:
    """Identified products of one kind are stored alike, so one rendering fits them all."""
    header = product.lead.header
    sensor = product.sensor.name if product.sensor else None
    offset = product.offset.value if product.offset else None
    storage = (header.dtype, header.bits, header.scaling, bool(header.palette), product.is_calibrated)
    return product.names, sensor, offset, storage


def report(named: Sequence[tuple[str, Rendering]]) -> None:
    """Tell the user what the model will see."""
    alike = defaultdict(list)
    for name, rendering in named:
        # Each date of a series has its own darkest value to report, and they are too many for a line each.
        reasons = tuple(re.sub(r"down to -?\d+", "", reason) for reason in rendering.reasons)
        alike[rendering.model_copy(update={"reasons": reasons}).describe()].append((name, rendering))
    for own in alike.values():
        names, (rendering, *_) = zip(*own, strict=True)
        level = logging.WARNING if rendering.reasons or not rendering.is_untouched else logging.INFO
        others = f" and {len(names) - SOURCES_NAMED:,} more" if len(names) > SOURCES_NAMED else ""
        log.log(level, "%s%s: %s", "; ".join(names[:SOURCES_NAMED]), others, rendering.describe())
    if not all(rendering.looks_like_a_photo for _, rendering in named):
        log.warning("EO-Jev was trained on true-colour images only. Check its answers on radar and false colour.")


def _recipe(group: Group, area: GeoBox | None) -> Rendering:
    product, options = group.products[0], group.options
    sensor = options.sensor_given(product.sensor)
    if sensor and _is_a_picture_made_from(sensor, product):
        sensor = None
        are_numbers = all(band.isdecimal() for band in options.bands or ())
        options = RenderOptions(bands=options.bands if are_numbers else None)
    positions = choose_bands(product, sensor, options.bands)
    shown = [product.names[position] for position in positions]
    fields = _curve(Group(group.products, options), sensor, positions, area)
    fields |= options.model_dump(include={"scale", "offset"}, exclude_none=True)
    if options.range:
        fields["ranges"] = (options.range,)
    has_red = any(is_called(name, "red", None) for name in product.names)
    return Rendering(
        sensor=(sensor.shown_as or sensor.name) if sensor else None,
        bands=tuple(name or f"band {position + 1}" for name, position in zip(shown, positions, strict=True)),
        positions=positions,
        false_colour=not is_true_colour(shown, sensor) and (sensor is not None or has_red),
        **fields,
    )


def _is_a_picture_made_from(sensor: Sensor, product: Product) -> bool:
    """Such as a JPEG of a Sentinel-2 scene. It is rendered already."""
    header = product.lead.header
    is_plain_8_bit = header.dtype == "uint8" and not header.scaling
    is_its_own_stack = sensor.kind != "radar" and len(product.bands) in sensor.stacks and not product.lead.alpha_band
    return is_plain_8_bit and not is_its_own_stack and len(product.bands) <= 4 and sensor.kind != "display"


def _curve(group: Group, sensor: Sensor | None, positions: Sequence[int], area: GeoBox | None) -> Fields:
    product = group.products[0]
    band = product.bands[positions[0]]
    header = band.raster.header
    if header.palette:
        return {"curve": "palette"}
    if sensor and product.is_calibrated:
        reasons = ("reflectance by the product's MTL file, for the sun's height",)
        return {"curve": "linear", "ranges": _reflectance_ranges(product, sensor, positions), "reasons": reasons}
    if sensor and sensor.kind == "radar":
        return _radar(group, sensor, positions, area)
    if header.dtype == "uint8":
        return {"curve": "display", "ranges": ((0, 2 ** (header.bits or 8) - 1),)}
    if sensor and sensor.kind == "reflectance":
        return _reflectance(group, sensor, positions, area)
    fields = {"curve": "linear", **_declared_scaling(band)}
    if group.options.range:
        return fields
    why = "its values are not reflectance" if sensor else "no sensor is known"
    return fields | {"curve": "stretch", "reasons": (f"one stretch for the whole source, as {why}",)}


def _reflectance(group: Group, sensor: Sensor, positions: Sequence[int], area: GeoBox | None) -> Fields:
    product = group.products[0]
    fields: Fields = {"curve": "linear", "ranges": _reflectance_ranges(product, sensor, positions)}
    if _holds_reflectance([each.bands[at] for each in group.products for at in positions], area):
        return fields | {"reasons": ("the values are already reflectance",)}
    band = product.bands[positions[0]]
    declared = _declared_scaling(band)
    if band.raster.header.scaling and not math.isclose(declared["scale"], sensor.scale, rel_tol=1e-3):
        return fields | declared | {"reasons": ("scaled as the file declares",)}
    fields |= {"scale": sensor.scale, "offset": sensor.offset or 0.0}
    if sensor.offset is None and group.options.offset is None and product.offset:
        return fields | {"offset": product.offset.value, "reasons": (product.offset.reason,)}
    return fields


def _reflectance_ranges(product: Product, sensor: Sensor, positions: Sequence[int]) -> tuple[Range, ...]:
    def is_visible(name: str | None) -> bool:
        return name is None or any(is_called(name, each, sensor) for each in (*TRUE_COLOUR, "B01", "coastal"))

    return tuple(VISIBLE_RANGE if is_visible(product.names[at]) else INFRARED_RANGE for at in positions)


def _holds_reflectance(bands: Sequence[Band], area: GeoBox | None) -> bool:
    """From 0 to about 1, and not in a sensor's stored units."""
    if bands[0].raster.header.holds_integers:
        return False
    values = np.concatenate([band.sample(area) for band in bands])
    return bool(values.size and np.percentile(values, 99) < HIGHEST_REFLECTANCE)


def _radar(group: Group, sensor: Sensor, positions: Sequence[int], area: GeoBox | None) -> Fields:
    product = group.products[0]
    band = product.bands[positions[0]]
    scaling = (
        _declared_scaling(band) if band.raster.header.scaling else {"scale": sensor.scale, "offset": sensor.offset}
    )
    scaling |= group.options.model_dump(include={"scale", "offset"}, exclude_none=True)
    samples = [(_sample(group.products, at, area) + scaling["offset"]) * scaling["scale"] for at in positions]
    are_integers = band.raster.header.holds_integers and scaling["scale"] == 1
    return scaling | radar_fields(sensor, product.name, samples, are_integers)


def _declared_scaling(band: Band) -> Fields:
    scale, offset = band.raster.header.scale_and_offset(band.index)
    return {"scale": scale, "offset": offset / scale}


def _sample(products: Sequence[Product], position: int, area: GeoBox | None) -> np.ndarray:
    return np.concatenate([product.bands[position].sample(area) for product in products])


def _stretch(values: np.ndarray) -> Range:
    """The same for all three channels, which keeps their balance."""
    if not values.size:
        raise RenderingError("no valid pixel was found to measure a stretch on; give --range LOW,HIGH or --aoi")
    for low, high in (np.percentile(values, STRETCH_PERCENTILES), (values.min(), values.max())):
        if low < high:
            return float(low), float(high)
    return float(low - abs(low) - 1), float(high + abs(high) + 1)
