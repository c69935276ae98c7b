"""Results as vector layers, through GDAL."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from eojev.core.errors import InputError
from eojev.export.wide import one_row_per_chip
from eojev.overlays.view import RunView

WKB_TYPE_BYTES = 5
CUT_SHORT = "it was cut short; is the disk full?"


def write_geopackage(view: RunView, path: Path) -> list[Path]:
    # GDAL before 3.7.1 warns about any later version.
    write_layer(view, path, "GPKG", dataset_options={"VERSION": "1.3"})
    # GDAL does not report a failure while it closes a file, which is when it builds the index.
    try:
        info = pyogrio.read_info(path)
    except (DataSourceError, DataLayerError):
        raise OSError(CUT_SHORT) from None
    if info["features"] != view.chips_done or not info["capabilities"]["fast_spatial_filter"]:
        raise OSError(CUT_SHORT)
    return [path]


def hold_the_same(one: Path, other: Path) -> bool:
    """Of two GeoPackages, whose bytes also say when they were written."""
    try:
        if pyogrio.list_layers(one).tolist() != pyogrio.list_layers(other).tolist():
            return False
        (_, first), (_, second) = pyogrio.read_arrow(one), pyogrio.read_arrow(other)
    except (DataSourceError, DataLayerError):
        return False
    return first.equals(second)


def write_layer(view: RunView, path: Path, driver: str, **options: dict[str, str]) -> None:
    if not view.manifest.crs:
        raise InputError(
            f"this run has no geometry, so it cannot be a {path.suffix} file; use .csv, .jsonl or .parquet"
        )
    table = one_row_per_chip(view)
    for at, field in enumerate(table.schema):
        if pa.types.is_null(field.type) or pa.types.is_duration(field.type):  # GDAL has no types for these.
            texts = [None if value is None else str(value) for value in table[at].to_pylist()]
            table = table.set_column(at, field.name, pa.array(texts, pa.string()))
    try:
        pyogrio.write_arrow(
            table,
            path,
            layer="results",
            driver=driver,
            geometry_name="geometry",
            geometry_type="Polygon" if view.manifest.source.tile and _all_polygons(view.table) else "Unknown",
            crs=view.manifest.crs,
            **options,
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from None


def _all_polygons(table: pa.Table) -> bool:
    types = pc.unique(pc.binary_slice(table["geometry"].drop_null(), 0, WKB_TYPE_BYTES))
    return types.to_pylist() == [shapely.box(0, 0, 1, 1).wkb[:WKB_TYPE_BYTES]]
