"""Labels that name their chips by id."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from d3_runtime import render_value, unknown_name
from eojev.core.errors import InputError
from eojev.core.spreadsheets import Spreadsheet
from eojev.labels.matching import Sheet, draw_columns, question_columns
from eojev.labels.origin import keys_in
from eojev.store.chip_keys import KEY_COLUMN
from eojev.tasks.documents import json_lines
from eojev.tasks.options import is_export, loosely
from eojev.tasks.questions import Questions

log = logging.getLogger(__name__)


def of_spreadsheet(table: Spreadsheet, questions: Questions) -> Sheet:
    names = [loosely(cell) for cell in table.header]
    label_columns = question_columns(table.origin, table.header, questions)
    unused = []
    for at, name in enumerate(names):
        if name not in ("", "id", "draw", "chipkey") and at not in label_columns.values():
            unused.append(table.header[at])
    if unused:
        log.info("%s: these columns are not questions of the run: %s", table.origin, ", ".join(unused[:8]))
    keys = keys_in(table.origin, table.header, table.column)
    is_an_export = any(is_export(table.header, name, questions[name]) for name in label_columns)
    is_from_the_page = keys is not None and not is_an_export
    return Sheet(
        origin=table.origin,
        ids=table.column(names.index("id")),
        labels={name: table.column(at) for name, at in label_columns.items()},
        draws={name: table.column(at) for name, at in draw_columns(table.header, label_columns).items()},
        keys=keys,
        uses_codes=False if is_from_the_page or is_an_export else None,
        is_from_the_page=is_from_the_page,
    )


def of_json_lines(path: Path, questions: Questions) -> Sheet:
    """EO-Jev's rows, with `answer`, or flat ones with the columns of a label file."""
    records, keys = [], []
    is_flat = True
    for number, row in json_lines(path):
        if "probabilities" in row and "question" in row:  # from `eojev export`, where `answer` is the model's
            given, is_flat = {row["question"]: row.get("label")}, False
        elif isinstance(row.get("answer"), Mapping):
            given, is_flat = row["answer"], False
        else:
            given = {name: row[name] for name in questions if name in row}
        id = render_value(row.get("id")) or f"{path.stem}:{number}"
        records.append((id, {**given, "draw": row.get("draw")}))
        keys.append(str(row.get(KEY_COLUMN) or ""))
    sheet = of_records(str(path), records, questions, uses_codes=None if is_flat else False)
    return replace(sheet, keys=keys_in(sheet.origin, [KEY_COLUMN], lambda _: keys))


def of_records(
    origin: str, records: Iterable[tuple[Any, Any]], questions: Questions, uses_codes: bool | None = None
) -> Sheet:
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
    draws = {name: [_draw_of(row, name) for row in rows] for name in questions}
    return Sheet(origin, ids, labels, draws, uses_codes=uses_codes)


def _draw_of(record: Mapping[str, Any], question: str) -> str:
    """A record of other questions does not leave this one blank: an export has a line for each."""
    is_of_others = question not in record and len(record.keys() - {"draw"}) > 0
    return "" if is_of_others else str(record.get("draw") or "")
