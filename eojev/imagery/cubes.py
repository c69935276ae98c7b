"""An xarray DataArray or Dataset as products, one for each time. It gives the pictures of the file that it is from."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError, without_secrets
from eojev.imagery.band_names import TRUE_COLOUR
from eojev.imagery.cube_axes import Cube, dates_along, map_axes, north_up, time_axis
from eojev.imagery.cube_raster import LEAST_CACHE_BYTES, Blocks, CubeRaster, Plane
from eojev.imagery.product import Band, Product, find_date
from eojev.imagery.raster import CLASSES, Header, finite_values
from eojev.imagery.sensors import recognise
from eojev.imagery.stac import offset_in_properties

if TYPE_CHECKING:
    import xarray

NODATA_KEYS = ("_FillValue", "nodata", "missing_value")
IDENTIFIERS = ("id", "collection", "s2:product_type")  # stackstac keeps each item's properties as coordinates.
USUAL_CHUNK = 2048
PHOTO_COLOURS = {3: TRUE_COLOUR, 4: (*TRUE_COLOUR, "alpha")}  # as GDAL tags an 8-bit file


class Storage(NamedTuple):
    dtype: str
    nodata: float | None


class CubeBand(NamedTuple):
    """One band, through time."""

    name: str | None
    values: "xarray.Variable"
    storage: Storage
    scaling: tuple[float, float]
    file_dtype: str | None  # where xarray has read it from a file, and has not computed with it since


def file_behind(cube: Cube) -> str | None:
    """The name of the file that it was opened from."""
    source = cube.encoding.get("source")
    return PurePath(without_secrets(source)).name if isinstance(source, str) else None


def products_of(cube: Cube, name: str) -> list[Product]:
    """`name` is for a cube with no time axis. Otherwise each is named after its date."""
    cube, grid = north_up(cube)
    axis = time_axis(cube)
    if axis and not cube.sizes[axis]:
        raise ImageError(f"the array has no step along {axis}")
    arrays = _images_in(cube, map_axes(cube))
    bands = [band for array in arrays for band in _bands_of(array, axis, is_of_a_dataset=array is not cube)]
    blocks = Blocks(_at(bands[0].values, axis, 0), sum(band.values.dtype.itemsize for band in bands))
    reader = _Reader(cube, grid, axis, blocks)
    bands = reader.with_whole_numbers_found(bands, name)
    if axis is None:
        return [reader.product(bands, name, 0)]
    dates = dates_along(cube, axis)
    return [replace(reader.product(bands, date, step), date=date) for step, date in enumerate(dates)]


class _Reader(NamedTuple):
    cube: Cube
    grid: GeoBox
    axis: str | None
    blocks: Blocks

    def product(self, bands: Sequence[CubeBand], name: str, step: int) -> Product:
        facts = self._facts_at(step)
        planes = [Plane(f"{step} {number}", _at(band.values, self.axis, step)) for number, band in enumerate(bands)]
        parts = []
        # Bands that are stored alike are one raster, in which a pixel is missing only where all are.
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
        sensor = self.product(bands, name, 0).sensor
        may_be_a_photo = len(bands) in PHOTO_COLOURS and (sensor is None or sensor.kind == "display")
        dtype = file_dtype or ("uint8" if may_be_a_photo else "float64")
        if "int" not in dtype or not self._holds_only(np.iinfo(dtype), bands, name):
            return list(bands)
        return [band._replace(storage=band.storage._replace(dtype=dtype)) for band in bands]

    def _holds_only(self, limits: np.iinfo, bands: Sequence[CubeBand], name: str) -> bool:
        """Judged by the first time that has any data."""
        for step in range(self.cube.sizes[self.axis] if self.axis else 1):
            band = self.product(bands, name, step).lead_band
            values = finite_values(band.raster.sample_windows(band.index, None, CLASSES))
            if values.size:
                return bool(limits.min <= values.min() and 1 < values.max() <= limits.max and not (values % 1).any())
        return False

    def _facts_at(self, step: int) -> dict[str, Any]:
        """Its attributes, which for rioxarray are the file's tags, and the coordinates that have one value then."""
        facts = {str(key): value for key, value in self.cube.attrs.items()}
        for key, coordinate in self.cube.coords.variables.items():
            if coordinate.dims in ((), (self.axis,)):
                facts[str(key)] = _at(coordinate, self.axis, step).to_numpy()[()]
        return facts

    def _header(self, bands: Sequence[CubeBand], facts: dict[str, Any]) -> Header:
        dtype, nodata = bands[0].storage
        names = tuple(band.name for band in bands)
        is_photo = dtype == "uint8" and len(bands) in PHOTO_COLOURS and not any(names)
        scaling = tuple(band.scaling for band in bands)
        row_bytes = self.grid.width * len(bands) * bands[0].values.dtype.itemsize
        is_too_wide_for_the_cache = USUAL_CHUNK * row_bytes > LEAST_CACHE_BYTES / 2
        return Header(
            grid=self.grid,
            dtype=dtype,
            colours=PHOTO_COLOURS[len(bands)] if is_photo else ("undefined",) * len(bands),
            descriptions=names,
            nodata=nodata,
            scaling=scaling if set(scaling) != {(1, 0)} else (),
            tags={key: str(value) for key, value in facts.items()},
            # Chips are numbered in the order of these. Its own chunks would not do, since they can change.
            block_shape=(USUAL_CHUNK, USUAL_CHUNK) if is_too_wide_for_the_cache else (1, 1),
        )


def _images_in(cube: Cube, axes: tuple[str, str]) -> list["xarray.DataArray"]:
    arrays: list[Any] = list(cube.data_vars.values()) if hasattr(cube, "data_vars") else [cube]
    images = [array for array in arrays if array.dims[-2:] == axes and array.dtype.kind in "uif"]
    if not images:
        raise ImageError(f"an image holds numbers along {' and '.join(axes)}, and this array has none")
    return images


def _bands_of(array: "xarray.DataArray", time: str | None, *, is_of_a_dataset: bool) -> Iterator[CubeBand]:
    others = [axis for axis in array.dims[:-2] if axis != time]
    several = [axis for axis in others if array.sizes[axis] > 1]
    if len(several) > 1:
        raise ImageError(
            f"an image has one axis for its bands, not {' and '.join(map(str, several))}; select along one"
        )
    band_axis = next(iter(several or others), None)
    count = array.sizes[band_axis] if band_axis else 1
    labels = array[band_axis].to_numpy().tolist() if band_axis in array.coords else [None] * count
    if band_axis is None and "band" in array.coords and not array["band"].ndim:
        labels = [array["band"].item()]
    for place, label in enumerate(labels):
        values = array.variable.isel({axis: place if axis == band_axis else 0 for axis in others})
        name = label if isinstance(label, str) else _of_band(array, "long_name", label, place, count)
        if is_of_a_dataset and count == 1 and not str(array.name).startswith("band_"):
            name = str(array.name)
        scale = _of_band(array, "scales", label, place, count) or array.attrs.get("scale_factor", 1)
        offset = _of_band(array, "offsets", label, place, count) or array.attrs.get("add_offset", 0)
        yield CubeBand(
            name=name if isinstance(name, str) else None,
            values=values,
            storage=Storage(array.dtype.name, _nodata_of(array)),
            scaling=(float(scale), float(offset)),
            file_dtype=np.dtype(array.encoding["dtype"]).name if "dtype" in array.encoding else None,
        )


def _of_band(array: "xarray.DataArray", key: str, label: object, place: int, count: int) -> Any:
    """rioxarray lists a value for each band of the file, whichever of them were selected since."""
    listed = array.attrs.get(key)
    if not isinstance(listed, tuple | list | np.ndarray):
        return listed if count == 1 else None
    if isinstance(label, int) and 1 <= label <= len(listed):
        return listed[label - 1]
    return listed[place] if len(listed) == count else None


def _nodata_of(array: "xarray.DataArray") -> float | None:
    is_scaled = (array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)) != (1, 0)
    for record in (array.attrs, array.encoding):
        for key in NODATA_KEYS:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                declared = float(record[key])
                return math.nan if is_scaled and record is array.encoding else declared
    return None


def _at(variable: "xarray.Variable", axis: str | None, step: int) -> "xarray.Variable":
    """A variable with no time axis, such as a terrain model, holds at all times."""
    return variable.isel({axis: step}) if axis in variable.dims else variable
