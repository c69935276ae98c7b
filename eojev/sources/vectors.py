"""Vector files: GeoPackage, GeoJSON, Shapefile, FlatGeobuf, GeoParquet and whatever else GDAL reads."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import shapely
from odc.geo.geobox import GeoBox

from d3_runtime import without_secrets
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.locations import is_remote, suffix_of
from eojev.imagery.projection import mended

LONGEST_EDGE_DEGREES = 0.05  # A longer straight edge in degrees is a curve in metres.


@dataclass(frozen=True)
class Vectors:
    name: str
    crs: str
    geometries: np.ndarray  # made valid; None where missing, empty or unreadable
    attributes: pa.Table

    def ids(self) -> list[str]:
        """The `id` attribute if it tells the features apart, else their numbers from 0."""
        for column in self.attributes.column_names:
            if column.casefold() == "id" and not self.attributes[column].null_count:
                ids = [str(value) for value in self.attributes[column].to_pylist()]
                if len(set(ids)) == len(ids):
                    return ids
        return [str(number) for number in range(len(self.geometries))]

    def fingerprint(self) -> str:
        shapes = b"".join(blob or b"-" for blob in shapely.to_wkb(self.geometries))
        return short_digest(self.crs.encode() + shapes + str(self.attributes.to_pydict()).encode())

    def on(self, grid: GeoBox) -> np.ndarray:
        """The geometries in the CRS of `grid`. None for those that have no place in it."""
        if grid.crs is None:
            raise InputError(f"{self.name} cannot be laid over imagery that has no CRS")
        geometries = self.geometries
        if pyproj.CRS(self.crs).is_geographic and not grid.crs.geographic:
            geometries = shapely.segmentize(geometries, LONGEST_EDGE_DEGREES)
        return mended(grids.placed_on(grid, geometries, self.crs))

    def overlapping(self, grid: GeoBox) -> np.ndarray:
        geometries = self.on(grid)
        return geometries[shapely.intersects(geometries, grids.outline(grid))]

    def nothing_overlaps(self, scene: str, grid: GeoBox) -> InputError:
        own = _extent(shapely.total_bounds(self.geometries), self.crs)
        imagery = _extent(grid.boundingbox, str(grid.crs))
        return InputError(
            f"nothing in {self.name} overlaps {scene}: it covers {own}, and the imagery {imagery}. "
            "Check its CRS and the order of its coordinates"
        )


# A layer's geometries, their CRS if it has one, and its other columns.
Layer = tuple[np.ndarray, dict[str, Any] | str | None, pa.Table]


def read_vectors(location: str) -> Vectors:
    """`FILE#LAYER` picks one of several layers."""
    path, layer = location, None
    if "#" in location and not Path(location).exists():
        path, layer = location.rsplit("#", 1)
    name = without_secrets(path)
    if not is_remote(path) and not Path(path).exists():
        raise InputError(f"cannot read {name}: no such file")
    try:
        is_parquet = suffix_of(path) == ".parquet"
        geometries, written_crs, attributes = _read_parquet(path) if is_parquet else _read_gdal(path, layer)
        attributes.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(path, error) from None
    geometries = shapely.force_2d(geometries)
    geometries[shapely.is_empty(geometries)] = None
    if shapely.is_missing(geometries).all():
        raise InputError(f"{name} holds no geometries")
    if not written_crs:
        raise InputError(f"{name} has no CRS; assign one (a Shapefile keeps it in its .prj file)")
    crs = pyproj.CRS(written_crs)
    _, south, _, north = shapely.total_bounds(geometries)
    if crs.is_geographic and max(-south, north) > 90.001:
        raise InputError(f"{name} says it is in degrees, but has latitudes beyond 90; check its CRS and axis order")
    return Vectors(name, crs.to_wkt(), shapely.make_valid(geometries), attributes)


def _read_gdal(path: str, layer: str | None) -> Layer:
    import pyogrio  # It imports pandas, which is slow.

    name = without_secrets(path)
    try:
        layers = [each for each, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if layer is None and len(layers) > 1:
            example = f"{Path(name).name}#{layers[0]}"
            raise InputError(f"{name} has the layers {', '.join(layers)}; pick one, as in {example}")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's remarks on what it repaired
            meta, table = pyogrio.read_arrow(path, layer=layer or next(iter(layers), None))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise _unreadable(path, error) from None
    column = meta["geometry_name"] or "wkb_geometry"
    if column not in table.column_names:
        raise InputError(f"{name} holds no geometries")
    return _from_wkb(table[column]), meta["crs"], table.drop_columns(column)


def _read_parquet(path: str) -> Layer:
    """With pyarrow, since geopandas refuses a shape that could be mended, and turns whole numbers into floats."""
    table = pq.read_table(path)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
    column = geo.get("primary_column")
    if column not in table.column_names:
        raise InputError(f"{without_secrets(path)} holds no geometries")
    described = geo.get("columns", {}).get(column, {})
    if described.get("encoding", "WKB") == "WKB":
        geometries = _from_wkb(table[column])
    else:
        import geopandas  # It is slow to import.

        geometries = geopandas.read_parquet(path, columns=[column]).geometry.to_numpy()
    return geometries, described.get("crs", "OGC:CRS84"), table.drop_columns(column).replace_schema_metadata()


def _from_wkb(column: pa.ChunkedArray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return shapely.from_wkb(column.to_numpy(), on_invalid="fix")


def _unreadable(path: str, error: Exception) -> InputError:
    reason = "its text is not UTF-8" if "UTF8" in str(error) else without_secrets(str(error))
    first_clause, _, _ = reason.partition(";")
    return InputError(f"cannot read {without_secrets(path)} as a vector file: {first_clause}")


def _extent(bounds: grids.Bounds, crs: str) -> str:
    numbers = ", ".join(f"{value:.6g}" for value in bounds)
    return f"{numbers} in {pyproj.CRS(crs).name}"
