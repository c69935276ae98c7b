"""Small rasters, vector files and label files."""

import csv
import datetime
import tarfile
import zipfile

import geopandas
import numpy as np
import pystac
import rasterio
import rasterio.shutil
import scipy.io
import shapely
from affine import Affine

from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.tasks.task import Task
from tests.support.models import TASK

UTM = "EPSG:32633"
NORTH_UP = Affine(10, 0, 500_000, 0, -10, 5_000_000)


def write_raster(path, bands, *, crs=UTM, transform=NORTH_UP, names=None, colours=None, tags=None, **profile):
    bands = np.asarray(bands)
    bands = bands[None] if bands.ndim == 2 else bands
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": crs, "transform": transform} if crs else {}
    with rasterio.open(path, "w", dtype=bands.dtype, **shape, **place, **profile) as dataset:
        if colours:
            dataset.colorinterp = [rasterio.enums.ColorInterp[colour] for colour in colours]
        dataset.write(bands)
        if names:
            dataset.descriptions = names
        dataset.update_tags(**tags or {})
    return path


def write_vector(path, geometries, crs=UTM, **attributes):
    frame = geopandas.GeoDataFrame(attributes, geometry=list(geometries), crs=crs)
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path)
    return path


def ground(height=100, width=100, seed=0):
    """Greenish noise, [3, height, width] uint8."""
    return np.random.default_rng(seed).integers(
        [[[20]], [[90]], [[20]]], [[[60]], [[130]], [[60]]], (3, height, width), np.uint8
    )


def patchwork(colours, tile=8, stripes=None, seed=0):
    """A scene with one tile for each of [rows, columns, 3] colours. `stripes` says which way each is striped."""
    pixels = np.kron(np.moveaxis(colours, 2, 0), np.ones((tile, tile)))
    pixels -= np.random.default_rng(seed).integers(0, 4, pixels.shape)
    if stripes is not None:
        lines = np.indices((tile, tile)) % 2 * 30
        pixels -= np.kron(stripes == 0, lines[0]) + np.kron(stripes == 1, lines[1])
    return pixels.clip(1, 255).astype(np.uint8)


def write_labels(path, rows, header=("id", "colour", "draw")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def chips_of(source, task=TASK, **options):
    opened = open_source(SourceSpec.parse(source, **options), Task.load(task))
    return [opened.read(index) for index in range(len(opened))]


def diamond(side):
    """Where a survey that is flown at an angle has imagery."""
    return np.abs(np.indices((side, side)) - (side - 1) / 2).sum(0) <= side / 2


def pixel_box(left, top, right, bottom, transform=NORTH_UP):
    return shapely.box(*transform @ (left, bottom), *transform @ (right, top))


def in_degrees(shape, crs=UTM):
    return geopandas.GeoSeries([shape], crs=crs).to_crs(4326).iloc[0]


def write_archive(path, folder, top="product"):
    """A zip or a tar file of `folder`, under a folder of its own."""
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    mode = "w:gz" if path.suffix == ".gz" else "w"
    with zipfile.ZipFile(path, "w") if path.suffix == ".zip" else tarfile.open(path, mode) as archive:
        add = archive.write if path.suffix == ".zip" else archive.add
        for file in files:
            add(file, f"{top}/{file.relative_to(folder)}")
    return path


def write_netcdf(path, variables, transform=NORTH_UP, crs=UTM, dates=0):
    """As xarray would, but from south to north. Without a `crs`, its axes are in degrees."""
    height, width = next(iter(variables.values())).shape
    xs, _ = transform @ (np.arange(width) + 0.5, 0)
    _, ys = transform @ (0, np.arange(height)[::-1] + 0.5)
    with scipy.io.netcdf_file(path, "w") as file:
        if dates:
            file.createDimension("time", dates)
            file.createVariable("time", "d", ["time"])[:] = np.arange(dates)
        for name, centres, long_name, way in [("y", ys, "latitude", "north"), ("x", xs, "longitude", "east")]:
            file.createDimension(name, len(centres))
            axis = file.createVariable(name, "d", [name])
            axis[:] = centres
            axis.units = "m" if crs else f"degrees_{way}"
            axis.standard_name = f"projection_{name}_coordinate" if crs else long_name
        if crs:
            file.createVariable("crs", "i", []).crs_wkt = rasterio.CRS.from_string(crs).to_wkt()
        for name, values in variables.items():
            band = file.createVariable(name, "i", ["time", "y", "x"] if dates else ["y", "x"])
            band[:] = values[::-1]
            if crs:
                band.grid_mapping = "crs"
    return path


def write_vrt(path, source):
    rasterio.shutil.copy(source, path, driver="VRT")
    return path


def seen(chips):
    """All that a run would record of them."""
    fields = ("id", "status", "digest", "valid_fraction", "area_m2", "geometry", "state", "labels")
    return [{field: getattr(chip, field) for field in fields} for chip in chips]


def stac_item(path, date, **properties):
    """With an asset for each of `path`'s files, if that is a dict by band."""
    assets = path if isinstance(path, dict) else {"visual": path}
    first = next(iter(assets.values()))
    with rasterio.open(first) as file:
        place = {"proj:shape": file.shape, "proj:transform": file.transform[:6], "proj:epsg": file.crs.to_epsg()}
        outline = in_degrees(shapely.box(*file.bounds), file.crs)
    when = datetime.datetime.fromisoformat(f"{date}T10:00Z")
    item = pystac.Item(first.stem, outline.__geo_interface__, list(outline.bounds), when, place | properties)
    item.stac_extensions = ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"]
    for key, file in assets.items():
        item.add_asset(key, pystac.Asset(str(file), media_type=pystac.MediaType.GEOTIFF, roles=["data"]))
    return item
