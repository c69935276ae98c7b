"""Results as vector layers."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely

from eojev.core.errors import InputError
from eojev.core.files import replacing
from eojev.export.wide import one_row_per_chip
from eojev.overlays.view import RunView

WKB_TYPE_BYTES = 5


def write_geopackage(view: RunView, path: Path) -> list[Path]:
    return _write_layer(view, path, "GPKG", {})


def write_geojson(view: RunView, path: Path) -> list[Path]:
    # RFC 7946 makes GDAL write WGS 84, and split at the antimeridian.
    return _write_layer(view, path, "GeoJSON", {"RFC7946": "YES", "COORDINATE_PRECISION": "9"})


def _write_layer(view: RunView, path: Path, driver: str, layer_options: dict[str, str]) -> list[Path]:
    if not view.manifest.crs:
        raise InputError(
            f"this run has no geometry, so it cannot be a {path.suffix} file; use .csv, .jsonl or .parquet"
        )
    with replacing(path) as partial:
        pyogrio.write_arrow(
            one_row_per_chip(view),
            partial,
            layer="results",
            driver=driver,
            geometry_name="geometry",
            geometry_type="Polygon" if view.manifest.source.tile and _all_polygons(view.table) else "Unknown",
            crs=view.manifest.crs,
            layer_options=layer_options,
        )
    return [path]


def _all_polygons(table: pa.Table) -> bool:
    types = pc.unique(pc.binary_slice(table["geometry"].drop_null(), 0, WKB_TYPE_BYTES))
    return types.to_pylist() == [shapely.box(0, 0, 1, 1).wkb[:WKB_TYPE_BYTES]]
