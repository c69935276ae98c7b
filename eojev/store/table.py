"""The results table: one row for each chip and question."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyproj

from eojev.core.errors import RunError
from eojev.core.files import replacing
from eojev.sources.chip import Chip
from eojev.tasks.quantity import UNCALIBRATED
from eojev.tasks.questions import Questions, TaskQuestion

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "question": pa.string(),
        "status": pa.string(),
        "message": pa.string(),
        "answer": pa.string(),
        "probability": pa.float64(),
        "probabilities": pa.list_(pa.float64()),
        "value": pa.float64(),
        "median": pa.float64(),
        "low": pa.float64(),
        "high": pa.float64(),
        "calibration": pa.string(),
        "answered_by": pa.string(),
        "label": pa.string(),
        "draw": pa.string(),
        "accepted": pa.bool_(),
        "review_reason": pa.string(),  # why a policy did not accept it
        "guarantee": pa.string(),  # what stands behind an accepted answer
        "options": pa.list_(pa.string()),  # only where a row's question is not worded as the run's
        "valid_fraction": pa.float64(),
        "area_m2": pa.float64(),
        "chip_metres": pa.float64(),
        "chip": pa.int64(),
        "scene": pa.int32(),
        "row": pa.int32(),
        "col": pa.int32(),
        "digest": pa.int64(),
        "geometry": pa.binary(),
    }
)
ANSWER_COLUMNS = (
    "answer",
    "probability",
    "probabilities",
    "value",
    "median",
    "low",
    "high",
    "calibration",
    "answered_by",
)


def blank_rows(chips: Sequence[Chip], questions: Questions) -> pa.Table:
    """The rows of `chips` before any is answered. What was not computed is null, never zero."""
    rows = []
    for chip in chips:
        row, col = chip.corner or (None, None)
        shared = {
            "id": chip.id,
            "status": chip.status,
            "message": chip.message,
            "valid_fraction": chip.valid_fraction,
            "area_m2": chip.area_m2,
            "chip_metres": chip.metres,
            "chip": chip.index,
            "scene": chip.scene,
            "row": row,
            "col": col,
            "digest": chip.digest,
            "geometry": chip.geometry.wkb if chip.geometry else None,
        }
        for name, question in chip.questions.items():
            options = None if question == questions[name] else question.keys
            rows.append(shared | {"question": name, "label": chip.labels.get(name), "options": options})
    return pa.Table.from_pylist(rows, SCHEMA)


def with_newer_columns(table: pa.Table) -> pa.Table:
    """A stored table, with nulls for the columns that it is too old to have."""
    for at, field in enumerate(SCHEMA):
        if field.name not in table.column_names and field.name != "geometry":
            table = table.add_column(at, field, pa.nulls(len(table), field.type))
    return table


def answer_columns(question: TaskQuestion, probabilities: np.ndarray, answered_by: str) -> dict[str, Any]:
    """Every column that follows from [rows, options] probabilities."""
    rows, options = probabilities.shape
    columns = {
        "answer": pa.array(question.keys).take(probabilities.argmax(1)),
        "probability": probabilities.max(1),
        "probabilities": pa.ListArray.from_arrays(np.arange(rows + 1) * options, probabilities.ravel()),
        "answered_by": answered_by,
    }
    if question.number:
        return columns | question.number.summarise(probabilities) | {"calibration": UNCALIBRATED}
    if question.type == "choice":
        return columns
    return columns | {"value": probabilities @ np.arange(options)}


def with_values(table: pa.Table, positions: np.ndarray, columns: Mapping[str, Any]) -> pa.Table:
    """`table` with new values in the rows at `positions`. A text or None stands for all of those rows."""
    # Arrow's arrays cannot be written to, so each column is picked anew from its old values and then the new ones.
    picks = np.arange(len(table))
    picks[positions] = len(table) + np.arange(len(positions))
    for name, values in columns.items():
        kind = table.schema.field(name).type
        if isinstance(values, str | None):
            values = pa.repeat(pa.scalar(values, kind), len(positions))
        elif isinstance(values, pa.ChunkedArray):
            values = values.combine_chunks()
        merged = pa.chunked_array([*table[name].chunks, pa.array(values).cast(kind)], kind).take(picks)
        table = table.set_column(table.schema.get_field_index(name), name, merged)
    return table


def positions_of(table: pa.Table, question: str, chips: np.ndarray | None = None) -> np.ndarray:
    """Where the rows of a question are: all of them, or those of `chips`, with -1 for a chip that has none."""
    positions = np.flatnonzero(pc.equal(table["question"], question).to_numpy())
    if chips is None:
        return positions
    found = pc.index_in(pa.array(chips, pa.int64()), table["chip"].take(positions).combine_chunks())
    return np.append(positions, -1)[found.fill_null(-1).to_numpy()]


def first_rows(table: pa.Table) -> np.ndarray:
    """Where each chip's first row is, in the table's order."""
    _, positions = np.unique(table["chip"].to_numpy(), return_index=True)
    return np.sort(positions)


def is_unanswered(rows: pa.Table) -> np.ndarray:
    """For each row, whether its chip is usable and it has no answer."""
    return pc.and_(pc.equal(rows["status"], "ok"), rows["answer"].is_null()).to_numpy()


def of_chips(rows: pa.Table, first: int, last: int) -> pa.Table:
    """Of rows in the order of their chips, those from one chip to another, both included."""
    start, end = np.searchsorted(rows["chip"].to_numpy(), [first, last + 1])
    return rows[start:end]


def of_question(table: pa.Table, question: str, *, answered: bool = False) -> pa.Table:
    wanted = pc.field("question") == question
    return table.filter(wanted & pc.field("answer").is_valid() if answered else wanted)


def option_numbers(keys: pa.ChunkedArray, question: TaskQuestion, options: pa.ChunkedArray | None = None) -> np.ndarray:
    """The place of each key among the options, or -1. `options` is the column of rows that have their own."""
    numbers = pc.index_in(keys, pa.array(question.keys)).fill_null(-1).to_numpy().copy()
    if options is not None and options.null_count < len(options):
        own = np.flatnonzero(options.is_valid().to_numpy())
        pairs = zip(keys.take(own).to_pylist(), options.take(own).to_pylist(), strict=True)
        numbers[own] = [listed.index(key) if key in listed else -1 for key, listed in pairs]
    return numbers


def probability_matrix(rows: pa.Table, options: int) -> np.ndarray:
    """[rows, options], read-only. NaN for a row with no answer, and 0 past the end of a row with fewer options."""
    lists = rows["probabilities"]
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    values = pc.list_flatten(lists).to_numpy()
    if (lengths == options).all():
        return values.reshape(-1, options)
    matrix = np.zeros((len(lengths), max(options, lengths.max(initial=0))))
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = values
    matrix[lengths == 0] = np.nan
    return matrix


def write_parquet(table: pa.Table, path: Path, crs: str | None = None) -> None:
    """With a `crs`, as GeoParquet. The geometry is WKB already, which geopandas would decode and encode again."""
    if crs:
        column = {"encoding": "WKB", "geometry_types": [], "crs": pyproj.CRS(crs).to_json_dict()}
        geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
        table = table.replace_schema_metadata({"geo": json.dumps(geo)})
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd", write_page_checksum=True)


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    """One of a run's small tables."""
    try:
        return pq.read_table(path, columns=columns, page_checksum_verification=True)
    except (pa.ArrowException, OSError):
        raise RunError(f"{path} is damaged; restore it from a copy, or delete it") from None


@contextlib.contextmanager
def reading_a_part(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        state = "damaged" if path.exists() else "missing"
        raise RunError(f"{path} is {state}; the same `eojev run` computes its chips again") from None
