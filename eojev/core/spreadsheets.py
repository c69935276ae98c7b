"""CSV as spreadsheets save it, with any of three delimiters, title lines and blank rows, and as they open it safely."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eojev.core.errors import InputError

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".txt")
LINES_BEFORE_THE_HEADER = 20
LONGEST_HEADER = 100_000
DELIMITERS = ",;\t"
# What makes a spreadsheet run a cell as a formula. A plain negative number is left alone.
FORMULA_START = r"^([=+@\t\r]|-.*[^\d.,])"


@dataclass(frozen=True)
class Spreadsheet:
    origin: str
    header: list[str]
    rows: Sequence[tuple[str, ...]]  # those that are not blank, each with a cell for every named column

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows]


def parse_spreadsheet(origin: str, text: str, is_header: Callable[[list[str]], bool]) -> Spreadsheet | None:
    """From the first line that `is_header` accepts, or None if there is none. Lines above it are a title."""
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, LINES_BEFORE_THE_HEADER), 1):
        for delimiter in DELIMITERS:
            reader = csv.reader([line[:LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            if len(cells) > 1 and is_header(cells):
                width = max(at for at, cell in enumerate(cells) if cell) + 1
                return Spreadsheet(origin, cells[:width], _rows(origin, lines, delimiter, width, number))
    return None


def _rows(origin: str, lines: Iterable[str], delimiter: str, width: int, lines_read: int) -> list[tuple[str, ...]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise csv.Error(f"it has more cells than the header; put quotes around text that holds {delimiter!r}")
            if any(map(str.strip, row)):
                # The garbage collector would go through a million lists again and again. It lets tuples of text be.
                rows.append(tuple(row) + ("",) * (width - len(row)))
    except csv.Error as error:
        raise InputError(f"{origin}, line {lines_read + reader.line_num}: {error}") from None
    return rows


def write_spreadsheet(table: pa.Table, path: Path) -> None:
    names = _defused(pa.array(table.column_names)).to_pylist()
    with path.open("wb") as file:
        file.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles accents.
        pyarrow.csv.write_csv(pa.table([_defused(column) for column in table.columns], names), file)


def _defused(column: pa.Array) -> pa.Array:
    """As CSV can hold it. Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(column.type, pa.BaseExtensionType):  # such as JSON
        column = column.cast(column.type.storage_type)
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        texts = [None if value is None else json.dumps(value, default=str) for value in column.to_pylist()]
        column = pa.array(texts, pa.string())
    elif pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if "string" not in str(column.type):
        return column
    return pc.replace_substring_regex(column, FORMULA_START, r"'\1")
