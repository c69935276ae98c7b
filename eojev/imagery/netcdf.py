"""NetCDF files, with a variable for each band or one variable for them all."""

import datetime
import re
from pathlib import Path

from d3_runtime import ImageError
from eojev.imagery.band_names import band_name
from eojev.imagery.files import FileRaster, variables_in
from eojev.imagery.product import Band, Product, find_date, offset_in
from eojev.imagery.raster import Raster
from eojev.imagery.sensors import recognise

COORDINATES = ("lat", "lon", "latitude", "longitude", "x", "y")
TIME_AXIS = re.compile(r"t|\w*time|date")
TIME_UNITS = re.compile(r"(days|hours|minutes|(?:milli|micro)?seconds) since (\d+)-(\d+)-(\d+)(?:[ T](\d+):(\d+))?.*")
USUAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def open_netcdf(path: Path) -> list[Product]:
    """One for each step of its time axis, or just one."""
    rasters = [FileRaster(location, str(path), own_file=path) for location in variables_in(path)]
    images = [raster for raster in rasters if _name_of(raster).lower() not in COORDINATES]
    if not images:
        raise ImageError(f"{path} has no variable that is an image")
    # Smaller variables are such as the bounds of the axes.
    largest = max((raster.grid.shape.yx for raster in images), key=min)
    images = [raster for raster in images if raster.grid.shape.yx == largest]
    dates = next(filter(None, map(_dates_of, images)), [])
    if len(dates) < 2:
        bands = tuple(band for raster in images for band in Band.all_of(raster, _band_names(raster)))
        return [_product(path, bands, str(path), find_date([path.name, *dates]))]
    steps = zip(*(_bands_through_time(raster, len(dates)) for raster in images), strict=True)
    return [_product(path, sum(bands, ()), date, date) for date, bands in zip(dates, steps, strict=True)]


def _product(path: Path, bands: tuple[Band, ...], name: str, date: str | None) -> Product:
    header = bands[0].raster.header
    identifiers = " ".join([path.name, *(value for key, value in header.tags.items() if key.startswith("NC_GLOBAL"))])
    sensor = recognise(identifiers, [band.name for band in bands], header.holds_integers)
    return Product(name, bands, sensor, date, offset_in(header))


def _bands_through_time(raster: Raster, steps: int) -> list[tuple[Band, ...]]:
    """GDAL makes a band of each combination of the axes beyond y and x."""
    if not _dates_of(raster):
        return [Band.all_of(raster, _band_names(raster))] * steps
    count = raster.header.band_count // steps
    first_axis, *_ = _listed(raster, "NETCDF_DIM_EXTRA")
    names = _band_names(raster, count)
    if TIME_AXIS.fullmatch(first_axis):
        bands = Band.all_of(raster, names * steps)
        return [bands[step * count : (step + 1) * count] for step in range(steps)]
    bands = Band.all_of(raster, [name for name in names for _ in range(steps)])
    return [bands[step::steps] for step in range(steps)]


def _dates_of(raster: Raster) -> list[str]:
    """Empty if it has no time axis, or a single step with no date."""
    tags = raster.header.tags
    axis = next(filter(TIME_AXIS.fullmatch, _listed(raster, "NETCDF_DIM_EXTRA")), None)
    if axis is None:
        return []
    counts = _listed(raster, f"NETCDF_DIM_{axis}_VALUES")
    units = TIME_UNITS.fullmatch(tags.get(f"{axis}#units", ""))
    if units and tags.get(f"{axis}#calendar", "standard").lower() in USUAL_CALENDARS:
        start = datetime.datetime(*(int(number or 0) for number in units.groups()[1:]))  # type: ignore[arg-type]
        return [(start + datetime.timedelta(**{units[1]: float(count)})).date().isoformat() for count in counts]
    if len(counts) > 1:
        raise ImageError(f"{raster.name} has a time axis with no dates of the usual calendar; open it with xarray")
    return []


def _listed(raster: Raster, tag: str) -> list[str]:
    return raster.header.tags.get(tag, "").strip("{}").split(",")


def _name_of(raster: Raster) -> str:
    return raster.header.variable or ""


def _band_names(raster: Raster, count: int | None = None) -> list[str | None]:
    count = count or raster.header.band_count
    if count == 1:
        is_gdal_default = re.fullmatch(r"Band\d+", _name_of(raster))
        return [None if is_gdal_default else band_name(_name_of(raster))]
    # rioxarray lists the names of a variable's bands in this attribute.
    listed = _listed(raster, f"{_name_of(raster)}#long_name")
    return list(map(band_name, listed)) if len(listed) == count else [None] * count
