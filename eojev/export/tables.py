"""Results as Parquet, CSV and JSON Lines."""

import functools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from odc.geo import CRS

from eojev.core.names import distinct_names
from eojev.core.spreadsheets import write_spreadsheet
from eojev.export import json_text
from eojev.export.corners import inner_points
from eojev.export.wide import one_row_per_chip
from eojev.imagery.projection import WGS84, is_on_earth, transformer
from eojev.overlays.view import RunView
from eojev.store.chip_keys import KEY_COLUMN
from eojev.store.table import write_parquet
from eojev.tasks.questions import Questions


def write_geoparquet(view: RunView, path: Path) -> list[Path]:
    write_parquet(view.table, path, view.manifest.crs)
    return [path]


def write_csv(view: RunView, path: Path) -> list[Path]:
    write_spreadsheet(_with_centres(one_row_per_chip(view), view.manifest.crs), path)
    return [path]


def write_json_lines(view: RunView, path: Path) -> list[Path]:
    """One line for each chip and question, with its probabilities by option."""
    with path.open("wb") as file:
        json_text.write_rows(file, json_text.in_batches(view.table), functools.partial(_json_lines, view))
    return [path]


def _json_lines(view: RunView, rows: pa.Table) -> pa.Array:
    chip_keys = view.keys_of(rows).texts()
    rows = rows.rename_columns(distinct_names(rows.column_names, taken=[KEY_COLUMN]))
    rows = rows.drop_columns("digest").append_column(KEY_COLUMN, chip_keys)
    rows = _with_centres(rows, view.manifest.crs)
    names = [name for name in rows.column_names if name != "options"]
    texts = json_text.columns_of(rows.drop_columns(["options", "probabilities"]))
    texts["probabilities"] = _by_option(rows, view.questions)
    return json_text.joined(*json_text.members({name: texts[name] for name in names}), "\n")


def _by_option(rows: pa.Table, questions: Questions) -> json_text.Texts:
    """Each row's probabilities as an object, under its own options or else its question's."""
    probabilities = rows["probabilities"].combine_chunks()
    if probabilities.null_count == len(rows):
        return json_text.NULL
    wordings = [question.keys for question in questions.values()]
    wording_of_row = pc.index_in(rows["question"], pa.array(questions)).fill_null(0).to_numpy().copy()
    has_its_own = rows["options"].is_valid().to_numpy()
    wording_of_row[has_its_own] = len(wordings) + np.arange(has_its_own.sum())
    wordings += rows["options"].drop_null().to_pylist()
    labels = pa.array([[json_text.of_value(key) for key in keys] for keys in wordings], pa.list_(pa.string()))
    labels = labels.take(pa.array(wording_of_row, mask=probabilities.is_null().to_numpy(zero_copy_only=False)))
    pairs = json_text.joined(labels.flatten(), ": ", json_text.of_column(probabilities.flatten()))
    listed = pc.binary_join(pa.ListArray.from_arrays(labels.offsets, pairs, mask=labels.is_null()), ", ")
    return json_text.joined("{", listed, "}").fill_null(json_text.NULL)


def centres_of(geometry: pa.ChunkedArray, crs: str) -> dict[str, np.ndarray]:
    """The longitude and the latitude of each shape or, on a local grid, its x and y."""
    xs, ys = inner_points(geometry)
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
