"""Labels that name their chips by id."""

import csv
import io
import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from d3_runtime import render_value, unknown_name
from eojev.core.errors import InputError
from eojev.labels.matching import Sheet, draw_columns, question_columns
from eojev.tasks.documents import json_lines
from eojev.tasks.options import loosely
from eojev.tasks.questions import Questions

log = logging.getLogger(__name__)

LINES_BEFORE_THE_HEADER = 20
LONGEST_HEADER = 100_000
DELIMITERS = ",;\t"


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    line_number: int


def of_file(path: Path, questions: Questions) -> Sheet:
    try:
        return of_text(str(path), path.read_text(encoding="utf-8-sig"), questions)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def of_text(origin: str, text: str, questions: Questions) -> Sheet:
    lines = io.StringIO(text, newline="")
    header = _find_header(origin, lines)
    names = [loosely(cell) for cell in header.cells]
    label_columns = question_columns(origin, header.cells, questions)
    unused = []
    for at, name in enumerate(names):
        if name not in ("", "id", "draw", "chipkey") and at not in label_columns.values():
            unused.append(header.cells[at])
    if unused:
        log.info("%s: these columns are not questions of the run: %s", origin, ", ".join(unused[:8]))
    rows = _rows(origin, lines, header)

    def column(at: int) -> list[str]:
        return [row[at] for row in rows]

    return Sheet(
        origin=origin,
        ids=column(names.index("id")),
        labels={name: column(at) for name, at in label_columns.items()},
        draws={name: column(at) for name, at in draw_columns(header.cells, label_columns).items()},
        keys=column(names.index("chipkey")) if "chipkey" in names else (),
    )


def of_json_lines(path: Path, questions: Questions) -> Sheet:
    """EO-Jev's rows, with `answer`, or flat ones with the columns of a label file."""
    records = []
    for number, row in json_lines(path):
        if "probabilities" in row and "question" in row:  # from `eojev export`, where `answer` is the model's
            given = {row["question"]: row.get("label")}
        elif isinstance(row.get("answer"), Mapping):
            given = row["answer"]
        else:
            given = {name: row[name] for name in questions if name in row}
        id = render_value(row.get("id")) or f"{path.stem}:{number}"
        records.append((id, {**given, "draw": row.get("draw")}))
    return of_records(str(path), records, questions)


def of_records(origin: str, records: Iterable[tuple[Any, Any]], questions: Questions) -> Sheet:
    """Each is an id with its labels by question or, in a run with one question, just its label."""
    ids, rows = [], []
    for id, given in records:
        if not isinstance(given, Mapping):
            if len(questions) > 1:
                raise InputError(f"{origin}: give each id a dict of labels by question, since the run has several")
            given = dict.fromkeys(questions, given)
        for name in given:
            if name not in questions and name != "draw":
                raise InputError(f"{origin}: for {id}, {unknown_name('question', name, questions)}")
        ids.append(str(id))
        rows.append(given)
    labels = {name: [row.get(name) for row in rows] for name in questions}
    draws = tuple(str(row.get("draw") or "") for row in rows)
    return Sheet(origin, ids, labels, dict.fromkeys(labels, draws))


def _find_header(origin: str, lines: Iterable[str]) -> Header:
    """The first line with a cell `id`. Lines above it are a title."""
    for number, line in enumerate(islice(lines, LINES_BEFORE_THE_HEADER), 1):
        for delimiter in DELIMITERS:
            reader = csv.reader([line[:LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            if len(cells) > 1 and "id" in map(loosely, cells):
                return Header(cells, delimiter, number)
    raise InputError(f"{origin} needs a header line with the column id, and a column for each question")


def _rows(origin: str, lines: Iterable[str], header: Header) -> list[tuple[str, ...]]:
    """Those that are not blank, each with a cell for every named column."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = max(at for at, cell in enumerate(header.cells) if loosely(cell)) + 1
    rows = []
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise csv.Error(
                    f"it has more cells than the header; put quotes around text that holds {header.delimiter!r}"
                )
            if any(map(str.strip, row)):
                # The garbage collector would go through a million lists again and again. It lets tuples of text be.
                rows.append(tuple(row) + ("",) * (width - len(row)))
    except csv.Error as error:
        raise InputError(f"{origin}, line {header.line_number + reader.line_num}: {error}") from None
    return rows
