"""Vector files: GeoPackage, GeoJSON, Shapefile, GeoParquet, CSV of points, and whatever else GDAL reads."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import shapely

from d3_runtime import fetch_bytes, without_secrets
from eojev.core.archives import Archive, is_archive
from eojev.core.errors import InputError
from eojev.core.names import distinct_names
from eojev.core.spreadsheets import SPREADSHEET_SUFFIXES, Spreadsheet, parse_spreadsheet
from eojev.core.text import decode_text
from eojev.imagery.locations import is_remote, is_web_address, suffix_of
from eojev.sources.points import coordinate_columns, points_in
from eojev.sources.vectors import Vectors

PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq", ".gpq")
PACKED_SUFFIXES = (".shp", ".gpkg", ".geojson", ".json", ".fgb", ".kml", ".gml", ".tab", ".gdb")
OF_SEVERAL_FILES = (".shp", ".tab", ".gdb")
LARGEST_DOWNLOAD = 4 * 2**30
DEGREES = "OGC:CRS84"  # WGS 84, with the longitude first


class Layer(NamedTuple):
    geometries: np.ndarray
    crs: dict[str, Any] | str | None
    attributes: pa.Table
    feature_ids: pa.ChunkedArray | None = None  # where the format keeps a user's ids apart from the attributes
    parsed_attributes: pa.Table | None = None  # where GDAL would make dates of some texts


def read_vectors(location: str) -> Vectors:
    """`FILE#LAYER` picks one of several layers."""
    path, layer_name = location, None
    if "#" in location and (is_remote(location) or not Path(location).exists()):
        path, layer_name = location.rsplit("#", 1)
    name = without_secrets(path)
    if not is_remote(path) and not Path(path).exists():
        raise InputError(f"cannot read {name}: no such file")
    try:
        layer = _read_layer(path, layer_name, name)
        layer.attributes.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(name, error) from None
    return checked(name, layer)


def vectors_of_spreadsheet(sheet: Spreadsheet) -> Vectors:
    return checked(sheet.origin, _layer_of_points(sheet))


def checked(name: str, layer: Layer) -> Vectors:
    """With its geometries made flat and valid. A layer with none, or with no believable CRS, is refused."""
    geometries = shapely.force_2d(layer.geometries)
    geometries[shapely.is_empty(geometries)] = None
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    geometries[owners[~np.isfinite(points).all(1)]] = None
    if shapely.is_missing(geometries).all():
        raise InputError(f"{name} holds no geometries")
    if not layer.crs:
        raise InputError(f"{name} has no CRS; assign one (a Shapefile keeps it in its .prj file)")
    try:
        crs = pyproj.CRS(layer.crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{name} has an unknown CRS ({str(layer.crs)[:60]}); assign one") from None
    _, south, _, north = shapely.total_bounds(geometries)
    if crs.is_geographic and max(-south, north) > 90.001:
        raise InputError(f"{name} says it is in degrees, but has latitudes beyond 90; check its CRS and axis order")
    valid = shapely.make_valid(geometries)
    attributes, ids = layer.attributes, layer.feature_ids
    parsed = layer.attributes if layer.parsed_attributes is None else layer.parsed_attributes
    if ids is not None and 0 < len(ids.drop_null().unique()) < len(ids):
        # They cannot name the chips, but they are the user's.
        attributes = attributes.append_column(*distinct_names(["feature_id"], attributes.column_names), ids)
    return Vectors(name, crs.to_wkt(), valid, attributes, ids, parsed)


def _read_layer(path: str, layer: str | None, name: str) -> Layer:
    suffix = suffix_of(path)
    if is_web_address(path) and suffix not in OF_SEVERAL_FILES:
        # All of it is needed, and Ctrl-C can end a download, but not a request that GDAL makes.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, f"download{suffix}")
            copy.write_bytes(fetch_bytes(path, LARGEST_DOWNLOAD))
            return _read_layer(str(copy), layer, name)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(path, name)
    if suffix in SPREADSHEET_SUFFIXES:
        return points_of_text(decode_text(fetch_bytes(path), name), name)
    if not is_remote(path) and is_archive(Path(path)):
        return _read_packed(Archive(Path(path)), layer, name)
    return _read_gdal(path, layer, name)


def points_of_text(text: str, name: str) -> Layer:
    sheet = parse_spreadsheet(name, text, lambda cells: coordinate_columns(cells) is not None)
    if sheet is None:
        raise InputError(f"{name} holds no geometries; a spreadsheet needs the columns latitude and longitude")
    return _layer_of_points(sheet)


def _layer_of_points(sheet: Spreadsheet) -> Layer:
    """Its cells stay text, so that the id 007 stays 007."""
    named = [at for at, cell in enumerate(sheet.header) if cell]
    columns = [pa.array([cell.strip() or None for cell in sheet.column(at)], pa.string()) for at in named]
    attributes = pa.table(columns, distinct_names(sheet.header[at] for at in named))
    return Layer(points_in(sheet), DEGREES, attributes)


def _read_packed(archive: Archive, layer: str | None, name: str) -> Layer:
    places = {place for member in archive.members for place in (member, member.parent)}  # A .gdb is a folder.
    files = sorted(place for place in places if place.suffix.lower() in PACKED_SUFFIXES)
    files = [file for file in files if file.suffix.lower() != ".json"] or files  # Beside others, it is metadata.
    picked = [file for file in files if layer in (file.stem, str(file))]
    if len(picked) == 1:
        return _read_gdal(archive.location_of(picked[0]), None, name)
    if len(files) == 1:
        return _read_gdal(archive.location_of(files[0]), layer, name)
    if not files:
        raise InputError(f"{name} holds no vector file ({', '.join(PACKED_SUFFIXES)})")
    raise _several_layers(name, [str(file) for file in files])


def _read_gdal(path: str, layer: str | None, name: str) -> Layer:
    import pyogrio  # It imports pandas, which is slow.

    def read(**open_options: str) -> tuple[dict[str, Any], pa.Table]:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's remarks on what it repaired
            return pyogrio.read_arrow(path, layer=layer, return_fids=True, **open_options)

    try:
        layers = [each for each, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if layer is None and len(layers) > 1:
            raise _several_layers(name, layers)
        layer = layer or next(iter(layers), None)
        is_geojson = suffix_of(path) in (".geojson", ".json")
        meta, parsed = read()
        has_dates = is_geojson and any(map(pa.types.is_temporal, parsed.schema.types))
        table = read(DATE_AS_STRING="YES")[1] if has_dates else parsed
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise _unreadable(name, error) from None
    column = meta["geometry_name"] or "wkb_geometry"
    if column not in table.column_names:
        raise InputError(f"{name} holds no geometries")
    keys = table.column(0)
    # A GeoPackage numbers its rows from 1 by itself. Other keys, and any that are called id, are the user's.
    has_own_keys = suffix_of(path) == ".gpkg" and not np.array_equal(keys, np.arange(len(keys)) + 1)
    feature_ids = keys if is_geojson or has_own_keys or table.column_names[0].lower() == "id" else None
    if is_geojson and not is_remote(path):
        feature_ids = _ids_as_written(Path(path), keys)
    return Layer(
        geometries=_from_wkb(table[column]),
        crs=meta["crs"],
        attributes=table.remove_column(0).drop_columns(column),
        feature_ids=feature_ids,
        parsed_attributes=parsed.remove_column(0).drop_columns(column) if has_dates else None,
    )


def _ids_as_written(geojson: Path, read_by_gdal: pa.ChunkedArray) -> pa.ChunkedArray:
    """GDAL makes up a number for an id that does not suit it, and silently drops a feature of another type."""
    content = geojson.read_bytes()
    count = len(read_by_gdal)
    if content.count(b'"geometry"') <= count and np.array_equal(read_by_gdal, np.arange(count)):
        return read_by_gdal
    try:
        features = [each if isinstance(each, dict) else {} for each in json.loads(content)["features"]]
    except (ValueError, KeyError):
        return read_by_gdal
    for number, feature in enumerate(features, 1):
        if len(features) > count and feature.get("type") != "Feature":
            raise InputError(f'{geojson}: feature {number} has the type {feature.get("type")!r}; it must be "Feature"')
    ids = [None if feature.get("id") is None else str(feature["id"]) for feature in features]
    return pa.chunked_array([ids], pa.string())


def _read_parquet(path: str, name: str) -> Layer:
    """With pyarrow, since geopandas refuses a shape that could be mended, and turns whole numbers into floats."""
    table = pq.read_table(path)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
    column = geo.get("primary_column")
    if column not in table.column_names:
        return _read_native_parquet(path, table, name)
    described = geo.get("columns", {}).get(column, {})
    if described.get("encoding", "WKB") == "WKB":
        geometries = _from_wkb(table[column])
    else:
        import geopandas  # It is slow to import.

        geometries = geopandas.read_parquet(path, columns=[column]).geometry.to_numpy()
    return Layer(geometries, described.get("crs", DEGREES), table.drop_columns(column).replace_schema_metadata())


def _read_native_parquet(path: str, table: pa.Table, name: str) -> Layer:
    """Parquet's own geometry and geography types need no `geo` metadata."""
    for column in pq.read_metadata(path).schema:
        logical = json.loads(column.logical_type.to_json())
        if logical["Type"] in ("Geometry", "Geography"):
            crs = logical.get("crs") or DEGREES
            crs = crs.replace("srid:", "EPSG:") if isinstance(crs, str) else crs
            return Layer(_from_wkb(table[column.name]), crs, table.drop_columns(column.name).replace_schema_metadata())
    raise InputError(f"{name} holds no geometries")


def _from_wkb(column: pa.ChunkedArray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return shapely.from_wkb(column.to_numpy(), on_invalid="fix")


def _several_layers(name: str, layers: list[str]) -> InputError:
    return InputError(f"{name} has the layers {', '.join(layers)}; pick one, as in {Path(name).name}#{layers[0]}")


def _unreadable(name: str, error: Exception) -> InputError:
    reason = "its text is not UTF-8" if "UTF8" in str(error) else without_secrets(str(error))
    first_clause, _, _ = reason.partition(";")
    return InputError(f"cannot read {name} as a vector file: {first_clause}")
