"""Labels that name their chips by id."""

import csv
import io
import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from d3_runtime import render_value, unknown_name
from eojev.errors import InputError
from eojev.labels.matching import Sheet, draw_columns, question_columns
from eojev.options import loosely
from eojev.sources.rows import json_lines

if TYPE_CHECKING:
    from eojev.results import Chips

log = logging.getLogger(__name__)

LINES_BEFORE_THE_HEADER = 20


def of_file(path: Path, run: "Chips") -> Sheet:
    try:
        return of_text(str(path), path.read_text(encoding="utf-8-sig"), run)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def of_text(origin: str, text: str, run: "Chips") -> Sheet:
    lines = io.StringIO(text, newline="")
    header, delimiter, skipped = _find_header(origin, lines)
    names = [loosely(name) for name in header]
    columns = question_columns(origin, header, run.manifest.questions)
    unused = [
        name
        for at, name in enumerate(header)
        if names[at] not in ("", "id", "draw", "chipkey") and at not in columns.values()
    ]
    if unused:
        log.info("%s: these columns are not questions of the run: %s", origin, ", ".join(unused[:8]))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = max(at for at, name in enumerate(names) if name) + 1
    rows = []
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise csv.Error(f"it has more cells than the header; put quotes around text that holds {delimiter!r}")
            if any(map(str.strip, row)):
                rows.append(row + [""] * (width - len(row)))
    except csv.Error as error:
        raise InputError(f"{origin}, line {skipped + reader.line_num}: {error}") from None

    def column(at: int) -> list[str]:
        return [row[at] for row in rows]

    draws = {name: column(at) for name, at in draw_columns(header, columns).items()}
    keys = column(names.index("chipkey")) if "chipkey" in names else ()
    return Sheet(origin, column(names.index("id")), {name: column(at) for name, at in columns.items()}, draws, keys)


def of_json_lines(path: Path, run: "Chips") -> Sheet:
    """EO-Jev's rows, with `answer`, or flat ones with the columns of a label file."""
    records = []
    for number, row in json_lines(path):
        if "probabilities" in row and "question" in row:  # from `eojev export`, where `answer` is the model's
            given = {row["question"]: row.get("label")}
        elif isinstance(row.get("answer"), Mapping):
            given = row["answer"]
        else:
            given = {name: row[name] for name in run.manifest.questions if name in row}
        records.append((render_value(row.get("id")) or f"{path.stem}:{number}", {**given, "draw": row.get("draw")}))
    return of_records(str(path), records, run)


def of_records(origin: str, records: Iterable[tuple[Any, Any]], run: "Chips") -> Sheet:
    """Each is an id with its labels by question or, in a run with one question, just its label."""
    questions = run.manifest.questions
    ids, labels = [], []
    for id, given in records:
        if not isinstance(given, Mapping) and len(questions) > 1:
            raise InputError(f"{origin}: give each id a dict of labels by question, since the run has several")
        ids.append(str(id))
        labels.append(given if isinstance(given, Mapping) else dict.fromkeys(questions, given))
        for name in set(labels[-1]) - {*questions, "draw"}:
            raise InputError(f"{origin}: for {id}, {unknown_name('question', name, questions)}")
    columns = {name: [each.get(name) for each in labels] for name in questions}
    draws = tuple(str(each.get("draw") or "") for each in labels)
    return Sheet(origin, ids, columns, dict.fromkeys(columns, draws))


def _find_header(origin: str, lines: Iterable[str]) -> tuple[list[str], str, int]:
    """The first line with a cell `id`, its delimiter and its number. Lines above it are a title."""
    for number, line in enumerate(islice(lines, LINES_BEFORE_THE_HEADER), 1):
        for delimiter in ",;\t":
            cells = [
                cell.strip()
                for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if len(cells) > 1 and "id" in map(loosely, cells):
                return cells, delimiter, number
    raise InputError(f"{origin} needs a header line with the column id, and a column for each question")
