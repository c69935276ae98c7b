"""Columns as JSON text, a whole column at a time. Row by row in Python takes ten times as long."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from d3_runtime import chunks_under
from eojev.core.threads import local_threads

ROWS_AT_ONCE = 10_000
NEEDS_ESCAPING = r'["\\\x00-\x1f]'
NULL = "null"

Texts: TypeAlias = pa.Array | str  # one for each row, or the same for all


def of_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def of_column(column: pa.Array) -> Texts:
    """JSON has no NaN or infinity, so those become null."""
    kind = column.type
    if column.null_count == len(column):
        return NULL
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        texts = column.cast(pa.string())
    elif pa.types.is_floating(kind):
        texts = _of_floats(column.cast(pa.float64()))
    elif pa.types.is_string(kind) and not pc.any(pc.match_substring_regex(column, NEEDS_ESCAPING)).as_py():
        texts = joined('"', column, '"')
    else:
        texts = pa.array(map(of_value, column.to_pylist()), pa.string())
    return texts.fill_null(NULL)


def _of_floats(column: pa.Array) -> pa.Array:
    is_finite = pc.is_finite(column)
    texts = column.cast(pa.string())
    if not pc.all(is_finite).as_py():
        texts = pc.if_else(is_finite, texts, None)
    if pc.any(pc.equal(pc.trunc(column), column)).as_py():  # Readers take a column of bare 1s for integers.
        is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        texts = pc.if_else(is_bare, joined(texts, ".0"), texts)
    return texts


def members(fields: Mapping[str, Texts]) -> list[Texts]:
    """The pieces of an object for each row, to be `joined`."""
    pieces: list[Texts] = ["{"]
    for number, (name, texts) in enumerate(fields.items()):
        pieces += [", " * bool(number) + f"{of_value(name)}: ", texts]
    return [*pieces, "}"]


def columns_of(rows: pa.Table) -> dict[str, Texts]:
    return {name: of_column(rows[name].combine_chunks()) for name in rows.column_names}


def joined(*pieces: Texts) -> pa.Array:
    """Row by row. A row is null where any of its pieces is."""
    merged: list[Texts] = []
    for piece in pieces:
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    return pc.binary_join_element_wise(*merged, "")


def in_batches(table: pa.Table) -> list[pa.Table]:
    return [table.slice(start, ROWS_AT_ONCE) for start in range(0, len(table), ROWS_AT_ONCE)]


def write_rows(
    file: BinaryIO, batches: Iterable[pa.Table], text_of: Callable[[pa.Table], pa.Array], between: str = ""
) -> None:
    """In order, with `between` after every row but the last. Arrow works on each batch in a thread of its own."""

    def as_bytes(rows: pa.Table) -> pa.Buffer:
        all_in_one = pa.ListArray.from_arrays([0, len(rows)], text_of(rows))
        return pc.binary_join(all_in_one, between)[0].as_buffer()

    threads = local_threads()
    separator = b""
    with ThreadPoolExecutor(threads) as pool:
        for some in chunks_under(4 * threads, batches, lambda _: 1):
            for text in pool.map(as_bytes, some):
                file.write(separator)
                file.write(text)
                separator = between.encode()
