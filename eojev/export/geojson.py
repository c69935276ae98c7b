"""Results as GeoJSON. GDAL writes any shapes. Tiles, which come in millions, take a way that is many times as fast."""

import functools
from pathlib import Path

import numpy as np
import pyarrow as pa
from odc.geo import CRS

from eojev.core.errors import InputError
from eojev.export import json_text
from eojev.export.corners import corners_of
from eojev.export.wide import one_row_per_chip
from eojev.imagery.projection import WGS84, is_on_earth, transformer
from eojev.overlays.view import RunView

START = b'{\n"type": "FeatureCollection",\n"name": "results",\n"features": [\n'
END = b"\n]\n}\n"
DECIMALS = 9  # of a degree


class NotPlainTiles(Exception):
    """Some shape has no four corners, lies across the antimeridian or a pole, or is off the Earth."""


def write_geojson(view: RunView, path: Path) -> list[Path]:
    crs = view.manifest.crs
    if crs and not is_on_earth(CRS(crs)):
        raise InputError("GeoJSON is in longitude and latitude, which this run's local CRS does not have; use .gpkg")
    if crs and view.manifest.source.tile:
        try:
            return write_tiles(view, path)
        except NotPlainTiles:
            path.unlink()
    return write_with_gdal(view, path)


def write_with_gdal(view: RunView, path: Path) -> list[Path]:
    from eojev.export.vectors import CUT_SHORT, write_layer  # pyogrio is slow to import.

    # RFC 7946 makes GDAL write WGS 84, and split at the antimeridian.
    write_layer(view, path, "GeoJSON", layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": str(DECIMALS)})
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(END)))
        if file.read() != END:
            raise OSError(CUT_SHORT)
    return [path]


def write_tiles(view: RunView, path: Path) -> list[Path]:
    batches = json_text.in_batches(one_row_per_chip(view))
    with path.open("wb") as file:
        file.write(START)
        json_text.write_rows(file, batches, functools.partial(_features, str(view.manifest.crs)), between=",\n")
        file.write(END)
    return [path]


def _features(crs: str, rows: pa.Table) -> pa.Array:
    properties = json_text.members(json_text.columns_of(rows.drop_columns("geometry")))
    points = []
    for longitudes, latitudes in _rings(rows["geometry"], crs):
        x, y = json_text.of_column(pa.array(longitudes)), json_text.of_column(pa.array(latitudes))
        points.append(["[", x, ", ", y, "]"])
    ring = [piece for point in points for piece in (*point, ", ")] + points[0]
    geometry = ['{"type": "Polygon", "coordinates": [[', *ring, "]]}"]
    return json_text.joined('{"type": "Feature", "properties": ', *properties, ', "geometry": ', *geometry, "}")


def _rings(geometry: pa.ChunkedArray, crs: str) -> np.ndarray:
    """[4 corners, longitude and latitude, shapes], anticlockwise as RFC 7946 wants them."""
    corners = corners_of(geometry)
    if corners is None:
        raise NotPlainTiles
    x, y = transformer(crs, WGS84).transform(corners[..., 0].T, corners[..., 1].T)
    are_on_the_map = (np.abs(x) < 180).all() and (np.abs(y) < 90).all()
    if not are_on_the_map or np.ptp(x, axis=0).max() >= 180:
        raise NotPlainTiles
    is_clockwise = (x[2] - x[0]) * (y[3] - y[1]) < (x[3] - x[1]) * (y[2] - y[0])
    rings = np.stack([x, y], axis=1).round(DECIMALS)
    return np.where(is_clockwise, rings[[0, 3, 2, 1]], rings)
