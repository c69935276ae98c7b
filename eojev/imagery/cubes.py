"""An xarray DataArray or Dataset as products, one for each time. It gives the pictures of the file that it is from."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.imagery.band_names import TRUE_COLOUR
from eojev.imagery.cube_axes import Cube, dates_along, time_axis
from eojev.imagery.cube_bands import CubeBand, bands_of
from eojev.imagery.cube_files import file_behind
from eojev.imagery.cube_grid import north_up
from eojev.imagery.cube_raster import CACHE_BYTES, Blocks, CubeRaster, Plane, computed
from eojev.imagery.product import COLOUR_NAMES, Band, Product, find_date
from eojev.imagery.raster import CLASSES, Header, finite_values
from eojev.imagery.sensors import recognise
from eojev.imagery.stac import offset_in_properties

log = logging.getLogger(__name__)

IDENTIFIERS = ("id", "collection", "s2:product_type")  # stackstac keeps each item's properties as coordinates.
USUAL_CHUNK = 2048
LARGEST_LOADED_WHOLE = 2**30  # in bytes
STEPS_SAMPLED = 6
PHOTO_BANDS = {None, *COLOUR_NAMES}
PHOTO_COLOURS = {3: TRUE_COLOUR, 4: (*TRUE_COLOUR, "alpha")}  # as GDAL tags an 8-bit file


def products_of(cube: Cube, name: str) -> list[Product]:
    """`name` is for a cube with no time axis. Otherwise each is named after its date."""
    cube, grid = north_up(cube)
    axis = time_axis(cube)
    if axis:
        cube = _with_cheap_steps(cube, axis)
    bands = bands_of(cube, axis)
    blocks = Blocks(bands[0].values, sum(band.values.dtype.itemsize for band in bands))
    reader = _Reader(cube, grid, axis, blocks)
    bands = reader.with_whole_numbers_found(bands, name)
    if axis is None:
        return [reader.product(bands, name, 0)]
    dates = dates_along(cube, axis)
    return [replace(reader.product(bands, date, step), date=date) for step, date in enumerate(dates)]


class _Reader(NamedTuple):
    """Makes the product of any step along a cube's time `axis`."""

    cube: Cube
    grid: GeoBox
    axis: str | None
    blocks: Blocks

    def product(self, bands: Sequence[CubeBand], name: str, step: int) -> Product:
        facts = self._facts_at(step)
        planes = [Plane((step, at), band.values, band.at | {self.axis: step}) for at, band in enumerate(bands)]
        parts = []
        # Bands that are stored alike are one raster, in which a pixel is missing only where all are.
        # They are compared as text, since a nodata of NaN does not equal itself.
        for _, alike in groupby(zip(bands, planes, strict=True), key=lambda pair: repr(pair[0].storage)):
            own_bands, own_planes = zip(*alike, strict=True)
            parts.append(Product.of_raster(CubeRaster(name, self._header(own_bands, facts), own_planes, self.blocks)))
        joined: tuple[Band, ...] = tuple(band for part in parts for band in part.bands)
        first = parts[0]
        identifiers = " ".join([file_behind(self.cube) or "", *(str(facts.get(key, "")) for key in IDENTIFIERS)])
        sensor = first.sensor
        if len(joined) > 1:
            sensor = recognise(identifiers, [band.name for band in joined], first.lead.header.holds_integers) or sensor
        date = find_date(str(facts.get(key, "")) for key in ("time", "date")) or first.date
        return Product(name, joined, sensor, date, first.offset or offset_in_properties(facts))

    def with_whole_numbers_found(self, bands: Sequence[CubeBand], name: str) -> list[CubeBand]:
        """Masking and stackstac turn integers into floats. An 8-bit photo must not be stretched for that."""
        file_dtypes = {band.file_dtype for band in bands}
        if any(band.values.dtype.kind != "f" for band in bands) or len(file_dtypes) > 1:
            return list(bands)
        (file_dtype,) = file_dtypes
        first = self.product(bands, name, 0)
        is_named_like_a_photo = set(first.names) <= PHOTO_BANDS and (not first.sensor or first.sensor.kind == "display")
        may_be_a_photo = len(bands) in PHOTO_COLOURS and is_named_like_a_photo
        dtype = file_dtype or ("uint8" if may_be_a_photo else "float64")
        if "int" not in dtype or not self._holds_only(np.iinfo(dtype), bands, name):
            return list(bands)
        return [band._replace(storage=band.storage._replace(dtype=dtype)) for band in bands]

    def _holds_only(self, limits: np.iinfo, bands: Sequence[CubeBand], name: str) -> bool:
        """Whether samples are whole numbers within `limits`. Zeros and ones alone could as well be reflectance."""
        steps = self.cube.sizes[self.axis] if self.axis else 1
        highest = 0
        for step in range(0, steps, math.ceil(steps / STEPS_SAMPLED)):
            band = self.product(bands, name, step).lead_band
            values = finite_values(band.raster.sample_windows(band.index, None, CLASSES))
            if ((values < limits.min) | (values > limits.max) | (values % 1 != 0)).any():
                return False
            highest = values.max(initial=highest)
        return highest > 1

    def _facts_at(self, step: int) -> dict[str, Any]:
        """Its attributes, which for rioxarray are the file's tags, and the coordinates that have one value then."""
        facts = {str(key): value for key, value in self.cube.attrs.items()}
        for key, coordinate in self.cube.coords.variables.items():
            if coordinate.dims in ((), (self.axis,)):
                facts[str(key)] = coordinate.to_numpy()[step if coordinate.dims else ()]
        return facts

    def _header(self, bands: Sequence[CubeBand], facts: dict[str, Any]) -> Header:
        dtype, nodata = bands[0].storage
        names = tuple(band.name for band in bands)
        is_photo = dtype == "uint8" and len(bands) in PHOTO_COLOURS and not any(names)
        scaling = tuple(band.scaling for band in bands)
        row_bytes = self.grid.width * len(bands) * bands[0].values.dtype.itemsize
        is_too_wide_for_the_cache = USUAL_CHUNK * row_bytes > CACHE_BYTES / 2
        return Header(
            grid=self.grid,
            dtype=dtype,
            colours=PHOTO_COLOURS[len(bands)] if is_photo else ("undefined",) * len(bands),
            descriptions=names,
            nodata=nodata,
            scaling=scaling if set(scaling) != {(1, 0)} else (),
            palette=bands[0].palette,
            tags={key: str(value) for key, value in facts.items()},
            # Chips are numbered in the order of these. Its own chunks would not do, since they can change.
            block_shape=(USUAL_CHUNK, USUAL_CHUNK) if is_too_wide_for_the_cache else (1, 1),
        )


def _with_cheap_steps(cube: Cube, time: str) -> Cube:
    """Dates are read one after another, so a chunk that holds many is computed again for each."""
    steps = max(max(band.values.chunksizes.get(time, [1])) for band in bands_of(cube, time))
    if steps > 1 and cube.nbytes <= LARGEST_LOADED_WHOLE:
        return computed(cube)
    if steps > 1:
        log.warning(
            "The array's chunks hold %d dates, so each is computed that often. Store it a date to a chunk.", steps
        )
    return cube
