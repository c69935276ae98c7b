"""Results as Parquet, CSV and JSON Lines."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from odc.geo import CRS

from eojev.core.names import distinct_names
from eojev.core.spreadsheets import write_spreadsheet
from eojev.export.wide import one_row_per_chip
from eojev.imagery.projection import WGS84, is_on_earth, transformer
from eojev.overlays.view import RunView
from eojev.store.chip_keys import KEY_COLUMN
from eojev.store.table import write_parquet

ROWS_AT_ONCE = 20_000


def write_geoparquet(view: RunView, path: Path) -> list[Path]:
    write_parquet(view.table, path, view.manifest.crs)
    return [path]


def write_csv(view: RunView, path: Path) -> list[Path]:
    write_spreadsheet(_with_centres(one_row_per_chip(view), view.manifest.crs), path)
    return [path]


def write_json_lines(view: RunView, path: Path) -> list[Path]:
    """One line for each chip and question, with its probabilities by option."""
    keys_of = {name: question.keys for name, question in view.questions.items()}
    encoder = json.JSONEncoder(ensure_ascii=False, default=str)
    with path.open("w", encoding="utf-8") as file:
        for rows in map(pa.table, view.table.to_batches(ROWS_AT_ONCE)):
            chip_keys = view.keys_of(rows).texts()
            rows = rows.rename_columns(distinct_names(rows.column_names, taken=[KEY_COLUMN]))
            rows = rows.drop_columns("digest").append_column(KEY_COLUMN, chip_keys)
            for row in _with_centres(rows, view.manifest.crs).to_pylist():
                keys = row.pop("options") or keys_of[row["question"]]
                if row["probabilities"]:
                    row["probabilities"] = dict(zip(keys, row["probabilities"], strict=True))
                file.write(encoder.encode(row) + "\n")
    return [path]


def centres_of(geometry: pa.ChunkedArray, crs: str) -> dict[str, np.ndarray]:
    """The longitude and the latitude of each shape or, on a local grid, its x and y."""
    # A point inside: the centroid of a shape split at the antimeridian would be on the other side of the world.
    points = shapely.point_on_surface(shapely.from_wkb(geometry.to_numpy()))
    xs, ys = shapely.get_x(points), shapely.get_y(points)
    if not is_on_earth(CRS(crs)):
        return {"x": xs, "y": ys}
    longitude, latitude = transformer(crs, WGS84).transform(xs, ys)
    return {"longitude": np.where(longitude > 180, longitude - 360, longitude), "latitude": latitude}


def _with_centres(table: pa.Table, crs: str | None) -> pa.Table:
    """In place of the geometry."""
    if crs is None:
        return table
    centres = centres_of(table["geometry"], crs)
    table = table.drop_columns("geometry")
    table = table.rename_columns(distinct_names(table.column_names, taken=centres))
    for name, values in centres.items():
        table = table.append_column(name, pa.array(values, mask=~np.isfinite(values)))
    return table
