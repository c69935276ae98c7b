"""Results as vector files, CSV and JSON Lines."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyogrio
import pyproj
import shapely

from eojev.errors import InputError
from eojev.files import replacing
from eojev.table import SCHEMA, distinct_names, of_question, probability_matrix

if TYPE_CHECKING:
    from eojev.results import Results

CHIP_COLUMNS = ("id", "status", "message", "valid_fraction", "area_m2")
OPTIONAL_COLUMNS = ("value", "median", "low", "high", "calibration", "label", "draw", "accepted")
RESERVED_COLUMNS = ("fid", "geom", "geometry", "longitude", "latitude")
MOST_OPTION_COLUMNS = 1000  # A GeoPackage takes 2,000 columns in all.
# What makes a spreadsheet run a cell as a formula. A plain negative number is left alone.
FORMULA_START = r"^([=+@\t\r]|-.*[^\d.,])"


def one_row_per_chip(results: "Results") -> pa.Table:
    """Each question's answer, its probability and that of every option, side by side."""
    table = results.table
    chips, first_rows = np.unique(table["chip"].to_numpy(), return_index=True)
    attributes = [name for name in table.column_names if name not in SCHEMA.names]
    columns = [(name, table[name].take(first_rows)) for name in CHIP_COLUMNS]
    with_options = sum(len(question.keys) for question in results.questions.values()) <= MOST_OPTION_COLUMNS
    for name, question in results.questions.items():
        rows = of_question(table.drop_columns([*CHIP_COLUMNS, *attributes]), name)
        rows = (
            rows if len(rows) == len(chips) else rows.take(pc.index_in(pa.array(chips), rows["chip"].combine_chunks()))
        )
        columns += [(name, rows["answer"]), (f"{name}_probability", rows["probability"])]
        filled = [field for field in OPTIONAL_COLUMNS if rows[field].null_count < len(rows)]
        filled += ["answered_by"] * bool(results.head)
        columns += [(f"{name}_{field}", rows[field]) for field in filled]
        if with_options and question.type != "noul" and rows["options"].null_count == len(rows):
            matrix = probability_matrix(rows, len(question.keys))
            columns += [
                (f"{name}_p_{key}", pa.array(matrix[:, at], from_pandas=True)) for at, key in enumerate(question.keys)
            ]
    columns += [(name, table[name].take(first_rows)) for name in attributes]
    names = distinct_names([name for name, _ in columns], RESERVED_COLUMNS)
    wide = pa.table([values for _, values in columns], names)
    return wide.append_column("geometry", table["geometry"].take(first_rows)) if results.manifest.crs else wide


def write_vector(results: "Results", path: Path) -> None:
    if not results.manifest.crs:
        raise InputError(
            f"this run has no geometry, so it cannot be a {path.suffix} file; use .csv, .jsonl or .parquet"
        )
    is_json = path.suffix.lower() == ".geojson"
    with replacing(path) as partial:
        pyogrio.write_arrow(
            one_row_per_chip(results),
            partial,
            layer="results",
            driver="GeoJSON" if is_json else "GPKG",
            geometry_name="geometry",
            geometry_type="Polygon" if results.manifest.source.tile and _all_polygons(results.table) else "Unknown",
            crs=results.manifest.crs,
            # RFC 7946 makes GDAL write WGS 84, and split at the antimeridian.
            layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": 9} if is_json else {},
        )


def write_csv(results: "Results", path: Path) -> None:
    wide = one_row_per_chip(results)
    if results.manifest.crs:
        longitude, latitude = _centres(wide["geometry"], results.manifest.crs)
        wide = wide.drop_columns("geometry").append_column("longitude", longitude).append_column("latitude", latitude)
    names = _defused(pa.array(wide.column_names)).to_pylist()
    with replacing(path) as partial, partial.open("wb") as file:
        file.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles accents.
        pyarrow.csv.write_csv(pa.table([_defused(column) for column in wide.columns], names), file)


def write_json_lines(results: "Results", path: Path) -> None:
    """One line for each chip and question, with its probabilities by option."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        for batch in results.table.drop_columns("digest").to_batches(20_000):
            if results.manifest.crs:
                longitude, latitude = _centres(batch["geometry"], results.manifest.crs)
                batch = (
                    batch.drop_columns("geometry")
                    .append_column("longitude", longitude)
                    .append_column("latitude", latitude)
                )
            for row in batch.to_pylist():
                keys = row.pop("options") or results.questions[row["question"]].keys
                row["probabilities"] = row["probabilities"] and dict(zip(keys, row["probabilities"], strict=True))
                file.write(json.dumps(row, ensure_ascii=False, default=str) + "\n")


def _centres(blobs: pa.Array, crs: str) -> tuple[pa.Array, pa.Array]:
    # A point inside: the centroid of a shape split at the antimeridian would be on the other side of the world.
    points = shapely.point_on_surface(shapely.from_wkb(blobs.to_numpy(zero_copy_only=False)))
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    longitude, latitude = to_degrees.transform(shapely.get_x(points), shapely.get_y(points))
    longitude = np.where(longitude > 180, longitude - 360, longitude)
    return pa.array(longitude, mask=~np.isfinite(longitude)), pa.array(latitude, mask=~np.isfinite(latitude))


def _all_polygons(table: pa.Table) -> bool:
    types = pc.unique(pc.binary_slice(table["geometry"].drop_null(), 0, 5)).to_pylist()
    return types == [shapely.box(0, 0, 1, 1).wkb[:5]]


def _defused(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        column = pa.array(
            [value if value is None else json.dumps(value, default=str) for value in column.to_pylist()], pa.string()
        )
    elif pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return pc.replace_substring_regex(column, FORMULA_START, r"'\1") if "string" in str(column.type) else column
