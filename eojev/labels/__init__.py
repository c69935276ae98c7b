"""Labels from spreadsheets, JSON Lines, vector files and reference rasters, matched to a run's chips."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.errors import InputError
from eojev.imagery.storage import RASTER_SUFFIXES, is_remote, suffix_of
from eojev.labels import sheets, spatial
from eojev.labels.matching import CANT_TELL, LABELS, Sheet, match_sheet
from eojev.table import positions_of, with_values

if TYPE_CHECKING:
    from eojev.results import Chips

__all__ = [
    "CANT_TELL",
    "LABELS",
    "LabelsLike",
    "merge_labels",
    "read_labels",
    "relabelled",
    "stored_labels",
    "with_labels",
    "without_labels",
]

# A file, `QUESTION=FILE`, a list of those, a data frame like a label file, or {id: {question: label}}.
LabelsLike = Any


def read_labels(labels: LabelsLike, run: "Chips") -> pa.Table:
    """One row for each label: chip, question, label and draw."""
    if isinstance(labels, Sequence) and not isinstance(labels, str):
        return merge_labels([read_labels(each, run) for each in labels], run)
    return merge_labels([match_sheet(_sheet_of(labels, run), run)], run)


def relabelled(run: "Chips", labels: LabelsLike | None) -> pa.Table:
    """The run's table with just the given labels or, if none are given, with its own."""
    if labels is None:
        return run.table
    return with_labels(without_labels(run.table), read_labels(labels, run))


def without_labels(table: pa.Table) -> pa.Table:
    return with_values(table, np.arange(len(table)), {"label": None, "draw": None})


def stored_labels(table: pa.Table) -> pa.Table:
    return table.select(LABELS.names).filter(pc.field("label").is_valid())


def with_labels(table: pa.Table, labels: pa.Table) -> pa.Table:
    positions = np.full(len(labels), -1)
    for question in pc.unique(labels["question"]).to_pylist():
        own = positions_of(labels, question)
        positions[own] = positions_of(table, question, labels["chip"].to_numpy()[own])
    found = labels.filter(positions >= 0)
    return with_values(table, positions[positions >= 0], {"label": found["label"], "draw": found["draw"]})


def merge_labels(tables: Sequence[pa.Table], run: "Chips", *, later_wins: bool = False) -> pa.Table:
    """One label for each chip and question. A label counts as randomly drawn if any copy of it was."""
    labels = pa.concat_tables(tables) if tables else LABELS.empty_table()
    labels = labels.append_column("is_random", pc.equal(labels["draw"], "random"))
    wanted = [
        ("label", "first"),
        ("label", "last"),
        ("label", "count_distinct"),
        ("draw", "last"),
        ("is_random", "any"),
    ]
    merged = labels.group_by(["chip", "question"], use_threads=False).aggregate(wanted)
    if not later_wins and len(clashes := merged.filter(pc.field("label_count_distinct") > 1)):
        first = clashes.slice(0, 1).to_pylist()[0]
        id = run.table["id"][pc.index(run.table["chip"], first["chip"]).as_py()]
        raise InputError(
            f"{len(clashes)} label(s) contradict another, such as {first['question']} of {id}: "
            f"{first['label_first']!r} and {first['label_last']!r}. Correct one, or use `eojev apply --relabel`"
        )
    draw = pc.if_else(merged["is_random_any"].fill_null(False), "random", merged["draw_last"])
    return pa.table([merged["chip"], merged["question"], merged["label_last"], draw], schema=LABELS)


def _sheet_of(labels: Any, run: "Chips") -> Sheet:
    if isinstance(labels, Mapping):
        return sheets.of_records("the labels", labels.items(), run)
    if hasattr(labels, "to_csv"):
        return sheets.of_text("the labels", labels.to_csv(index="id" not in labels), run)
    if not isinstance(labels, str | os.PathLike):
        raise InputError(f"labels are a file, a data frame or a dict, not {type(labels).__name__}")
    name, equals, rest = (text := os.fspath(labels)).partition("=")
    question, location = (name, rest) if equals and name in run.manifest.questions else (None, text)
    location = location if is_remote(location) else str(Path(location).expanduser())
    suffix = suffix_of(location.partition("#")[0])
    if not is_remote(location) and not Path(location).exists() and not Path(location.partition("#")[0]).exists():
        raise InputError(f"cannot read {location}: no such file")
    if suffix in RASTER_SUFFIXES:
        return spatial.of_raster(location, question, run)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{location} is a workbook; save its sheet as CSV UTF-8")
    if suffix in (".jsonl", ".ndjson"):
        return sheets.of_json_lines(Path(location), run)
    if suffix in (".csv", ".tsv", ".txt", ""):
        return sheets.of_file(Path(location), run)
    return spatial.of_vectors(location, question, run)
