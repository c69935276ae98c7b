"""CSV as spreadsheets save it: with any of three delimiters, title lines and blank rows."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from eojev.core.errors import InputError

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".txt")
LINES_BEFORE_THE_HEADER = 20
LONGEST_HEADER = 100_000
DELIMITERS = ",;\t"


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
