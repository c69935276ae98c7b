"""Vector files: GeoPackage, GeoJSON, Shapefile, FlatGeobuf, GeoParquet and whatever else GDAL reads."""

import hashlib
import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import shapely

from d3_runtime import without_secrets
from eojev.errors import InputError
from eojev.imagery.grid import Grid
from eojev.imagery.storage import is_remote, suffix_of


@dataclass(frozen=True)
class Vectors:
    name: str
    crs: str
    geometries: np.ndarray  # made valid; None where missing, empty or unreadable
    attributes: pa.Table

    def ids(self) -> list[str]:
        """The `id` attribute if it tells the features apart, else their numbers from 0."""
        for column in self.attributes.column_names:
            values = self.attributes[column].to_pylist() if column.casefold() == "id" else [None]
            if None not in values and len(set(map(str, values))) == len(values):
                return list(map(str, values))
        return list(map(str, range(len(self.geometries))))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.crs.encode())
        for blob in shapely.to_wkb(self.geometries):
            digest.update(blob or b"-")
        digest.update(str(self.attributes.to_pydict()).encode())
        return digest.hexdigest()[:16]

    def on(self, grid: Grid) -> np.ndarray:
        """The geometries in the CRS of `grid`. None for those that have no place in it."""
        if grid.crs is None:
            raise InputError(f"{self.name} cannot be laid over imagery that has no CRS")
        geometries = self.geometries
        if pyproj.CRS(self.crs).is_geographic and not grid.crs.is_geographic:
            geometries = shapely.segmentize(geometries, 0.05)  # A long straight edge in degrees is a curve in metres.
        moved = grid.project(geometries, self.crs)
        return shapely.make_valid(np.where(np.isfinite(shapely.bounds(moved)).all(1), moved, np.array(None)))

    def overlapping(self, grid: Grid) -> np.ndarray:
        geometries = self.on(grid)
        return geometries[shapely.intersects(geometries, grid.footprint())]

    def nothing_overlaps(self, scene: str, grid: Grid) -> InputError:
        def span(bounds: Any, crs: Any) -> str:
            return f"{', '.join(f'{value:.6g}' for value in bounds)} in {pyproj.CRS(crs).name}"

        own, theirs = span(shapely.total_bounds(self.geometries), self.crs), span(grid.bounds, grid.crs)
        return InputError(
            f"nothing in {self.name} overlaps {scene}: it covers {own}, and the imagery {theirs}. "
            "Check its CRS and the order of its coordinates"
        )


def read_vectors(location: str) -> Vectors:
    """`FILE#LAYER` picks one of several layers."""
    path, layer = (location, None) if "#" not in location or Path(location).exists() else location.rsplit("#", 1)
    name = without_secrets(path)
    if not is_remote(path) and not Path(path).exists():
        raise InputError(f"cannot read {name}: no such file")
    try:
        table, column, crs = _read_parquet(path) if suffix_of(path) == ".parquet" else _read_with_gdal(path, layer)
        table.validate(full=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pa.ArrowException, OSError) as error:
        reason = "its text is not UTF-8" if "UTF8" in str(error) else without_secrets(str(error)).partition(";")[0]
        raise InputError(f"cannot read {name} as a vector file: {reason}") from None
    if column not in table.column_names or not table.num_rows:
        raise InputError(f"{name} holds no geometries")
    if not crs:
        raise InputError(f"{name} has no CRS; assign one (a Shapefile keeps it in its .prj file)")
    with np.errstate(invalid="ignore"):
        geometries = shapely.force_2d(shapely.from_wkb(table[column].to_numpy(), on_invalid="fix"))
    geometries[shapely.is_empty(geometries)] = None
    if shapely.is_missing(geometries).all():
        raise InputError(f"{name} holds no geometries")
    if pyproj.CRS(crs).is_geographic and np.abs(shapely.total_bounds(geometries)[1::2]).max() > 90.001:
        raise InputError(f"{name} says it is in degrees, but has latitudes beyond 90; check its CRS and axis order")
    return Vectors(name, pyproj.CRS(crs).to_wkt(), shapely.make_valid(geometries), table.drop_columns(column))


def _read_with_gdal(path: str, layer: str | None) -> tuple[pa.Table, str, Any]:
    layers = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
    if layer is None and len(layers) > 1:
        name = without_secrets(path)
        raise InputError(f"{name} has the layers {', '.join(layers)}; pick one, as in {Path(name).name}#{layers[0]}")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's remarks on what it repaired
        meta, table = pyogrio.read_arrow(path, layer=layer or next(iter(layers), None))
    return table, meta["geometry_name"] or "wkb_geometry", meta["crs"]


def _read_parquet(path: str) -> tuple[pa.Table, str, Any]:
    table = pq.read_table(path)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
    column = geo.get("primary_column", "")
    return table.replace_schema_metadata(), column, geo.get("columns", {}).get(column, {}).get("crs", "OGC:CRS84")
