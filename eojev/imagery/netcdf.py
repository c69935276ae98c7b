"""NetCDF files, with a variable for each band or one variable for them all."""

import re
from pathlib import Path

from d3_runtime import ImageError
from eojev.imagery.band_names import band_name
from eojev.imagery.files import FileRaster, variables_in
from eojev.imagery.product import Band, Product, find_date, offset_in
from eojev.imagery.raster import Raster
from eojev.imagery.sensors import recognise

COORDINATES = ("lat", "lon", "latitude", "longitude", "x", "y")


def open_netcdf(path: Path) -> Product:
    rasters = [FileRaster(location, str(path), own_file=path) for location in variables_in(path)]
    images = [raster for raster in rasters if _name_of(raster).lower() not in COORDINATES]
    if not images:
        raise ImageError(f"{path} has no variable that is an image")
    # Smaller variables are such as the bounds of the axes.
    largest = max((raster.grid.shape.yx for raster in images), key=min)
    images = [raster for raster in images if raster.grid.shape.yx == largest]
    for raster in images:
        _refuse_dates(raster)
    bands = tuple(band for raster in images for band in Band.all_of(raster, _band_names(raster)))
    header = images[0].header
    identifiers = " ".join([path.name, *(value for key, value in header.tags.items() if key.startswith("NC_GLOBAL"))])
    sensor = recognise(identifiers, [band.name for band in bands], header.holds_integers)
    return Product(str(path), bands, sensor, find_date([path.name]), offset_in(header))


def _name_of(raster: Raster) -> str:
    return raster.header.variable or ""


def _band_names(raster: Raster) -> list[str | None]:
    count = raster.header.band_count
    if count == 1:
        is_gdal_default = re.fullmatch(r"Band\d+", _name_of(raster))
        return [None if is_gdal_default else band_name(_name_of(raster))]
    # rioxarray lists the names of a variable's bands in this attribute.
    listed = raster.header.tags.get(f"{_name_of(raster)}#long_name", "").strip("{}").split(",")
    return list(map(band_name, listed)) if len(listed) == count else [None] * count


def _refuse_dates(raster: Raster) -> None:
    for key, value in raster.header.tags.items():
        is_time_axis = re.fullmatch(r"NETCDF_DIM_(t|\w*time|date)_DEF", key)
        if is_time_axis and not value.startswith("{1,"):
            raise ImageError(f"{raster.name} holds several dates along a time axis; save the one to use in a file")
