"""Picks the reader for whatever a user gives as labels."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import pyarrow as pa
import shapely

from eojev.core.errors import InputError
from eojev.core.files import PathLike, local_file
from eojev.core.spreadsheets import SPREADSHEET_SUFFIXES
from eojev.core.text import read_text
from eojev.imagery.locations import JSON_LINES_SUFFIXES, RASTER_SUFFIXES, is_remote, suffix_of
from eojev.labels import sheets
from eojev.labels.columns import merge_labels, with_only_labels
from eojev.labels.matching import Sheet, match_sheet
from eojev.labels.objects import sheet_of_dict, sheet_of_frame
from eojev.labels.polygons import sheet_of_vectors
from eojev.labels.reference import sheet_of_raster
from eojev.labels.spreadsheets import sheet_of_text
from eojev.sources.vector_files import read_vectors
from eojev.store.chip_index import ChipIndex

if TYPE_CHECKING:
    import pandas

# A file, `QUESTION=FILE`, a data frame like one, {id: {question: label}} or {label: shapes}.
OneLabelSet: TypeAlias = Union[PathLike, Mapping[Any, Any], "pandas.DataFrame"]
LabelsLike: TypeAlias = OneLabelSet | Sequence[OneLabelSet]

WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def read_labels(labels: LabelsLike, index: ChipIndex, assume_random: bool = False) -> pa.Table:
    """One row for each label: chip, question, label and draw."""
    if isinstance(labels, Sequence) and not isinstance(labels, str):
        return merge_labels([read_labels(each, index, assume_random) for each in labels], index)
    return merge_labels([match_sheet(_sheet_of(labels, index), index, assume_random)], index)


def relabelled(index: ChipIndex, labels: LabelsLike | None, assume_random: bool = False) -> pa.Table:
    """The run's table with just the given labels or, if none are given, with its own."""
    if labels is None:
        return index.table
    return with_only_labels(index.table, read_labels(labels, index, assume_random))


def _sheet_of(labels: Any, index: ChipIndex) -> Sheet:
    if isinstance(labels, Mapping):
        return sheet_of_dict(labels, index)
    if hasattr(labels, "to_csv"):
        return sheet_of_frame(labels, index)
    if isinstance(labels, shapely.Geometry):
        raise InputError("a shape needs its label, as in {'forest': shape, 'water': [shape, shape]}")
    if not isinstance(labels, str | os.PathLike):
        raise InputError(f"labels are a file, a data frame or a dict, not {type(labels).__name__}")
    name, equals, location = os.fspath(labels).partition("=")
    if equals and name in index.questions:
        return _sheet_at(location, name, index)
    return _sheet_at(os.fspath(labels), None, index)


def _sheet_at(location: str, question: str | None, index: ChipIndex) -> Sheet:
    if not is_remote(location):
        location = str(Path(location).expanduser())
    without_layer = location.partition("#")[0]
    if not (is_remote(location) or Path(location).exists() or Path(without_layer).exists()):
        raise InputError(f"cannot read {location}: no such file")
    suffix = suffix_of(without_layer)
    if suffix in WORKBOOK_SUFFIXES:
        raise InputError(f"{location} is a workbook; save its sheet as CSV UTF-8")
    if suffix in RASTER_SUFFIXES:
        return sheet_of_raster(location, question, index)
    if suffix in JSON_LINES_SUFFIXES:
        return sheets.of_json_lines(local_file(location), index.questions)
    if suffix in (*SPREADSHEET_SUFFIXES, ""):
        return sheet_of_text(location, read_text(local_file(location)), question, index)
    return sheet_of_vectors(read_vectors(location), question, index)
