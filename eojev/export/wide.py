"""The results with one row for each chip, as a GIS or a spreadsheet wants them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.names import distinct_names
from eojev.overlays.view import RunView
from eojev.store.chip_keys import KEY_COLUMN
from eojev.store.table import SCHEMA, of_question, probability_matrix
from eojev.tasks.questions import TaskQuestion

CHIP_COLUMNS = ("id", "status", "message", "valid_fraction", "area_m2")
OPTIONAL_COLUMNS = ("value", "median", "low", "high", "calibration", "label", "draw")
VERDICT_COLUMNS = ("accepted", "review_reason", "guarantee")
RESERVED_COLUMNS = ("fid", "geom", "geometry", "longitude", "latitude", KEY_COLUMN)
MOST_OPTION_COLUMNS = 1000  # A GeoPackage takes 2,000 columns in all.

Column = tuple[str, pa.Array]


def one_row_per_chip(view: RunView) -> pa.Table:
    """Each question's answer, its probability and that of every option, side by side."""
    table, first_rows = view.table, view.first_rows()
    chips = table["chip"].take(first_rows)
    attributes = [name for name in table.column_names if name not in SCHEMA.names]
    with_options = sum(len(question.keys) for question in view.questions.values()) <= MOST_OPTION_COLUMNS
    columns = [(name, table[name].take(first_rows)) for name in CHIP_COLUMNS]
    for name, question in view.questions.items():
        rows = of_question(table.drop_columns([*CHIP_COLUMNS, *attributes]), name)
        if len(rows) < len(chips):  # A chip that was not asked this question gets nulls.
            rows = rows.take(pc.index_in(chips, rows["chip"].combine_chunks()))
        columns += _answer_columns(name, rows, with_answerer=bool(view.head or view.manifest.agreement))
        if with_options:
            columns += _option_columns(name, rows, question)
    columns += [(name, table[name].take(first_rows)) for name in attributes]
    names = distinct_names([name for name, _ in columns], RESERVED_COLUMNS)
    wide = pa.table([values for _, values in columns], names)
    wide = wide.append_column(KEY_COLUMN, view.keys_at(first_rows).texts())
    return wide.append_column("geometry", table["geometry"].take(first_rows)) if view.manifest.crs else wide


def _answer_columns(name: str, rows: pa.Table, with_answerer: bool) -> Iterator[Column]:
    yield name, rows["answer"]
    yield f"{name}_probability", rows["probability"]
    for field in (*OPTIONAL_COLUMNS, *VERDICT_COLUMNS):
        if rows[field].null_count < len(rows):
            yield f"{name}_{field}", rows[field]
    if with_answerer:
        yield f"{name}_answered_by", rows["answered_by"]


def _option_columns(name: str, rows: pa.Table, question: TaskQuestion) -> Iterator[Column]:
    all_share_the_options = rows["options"].null_count == len(rows)
    if question.type == "noul" or not all_share_the_options:
        return
    matrix = probability_matrix(rows, len(question.keys))
    for at, key in enumerate(question.keys):
        yield f"{name}_p_{key}", pa.array(matrix[:, at], from_pandas=True)
