"""What a run has computed. Parts are only ever added, so those of one moment never change."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.core.names import distinct_names
from eojev.store.features import FeatureStore
from eojev.store.manifest import Manifest
from eojev.store.table import SCHEMA, read_parquet, reading_a_part


@dataclass(frozen=True, eq=False)
class Parts:
    read_rows: Callable[[], pa.Table]
    features: FeatureStore
    mended_in: Callable[[], np.ndarray]  # for each chip, the last part that followed a failure of it, or 0

    @functools.cached_property
    def rows(self) -> pa.Table:
        """The model's own answers and the source's own labels, with nothing laid over them."""
        return self.read_rows()

    def in_memory(self) -> "Parts":
        """The same, with no more need of the files."""
        rows, mended_in = self.rows, self.mended_in()
        return Parts(lambda: rows, self.features.in_memory(), lambda: mended_in)


def assemble(files: Sequence[Path], attributes_file: Path | None, manifest: Manifest) -> pa.Table:
    """Each chip's latest rows, in the source's order, with the source's attributes."""
    parts = [SCHEMA.empty_table(), *read_parts(files, SCHEMA.names)]
    # A column that is newer than a part is null in its rows.
    table = pa.concat_tables(parts, promote_options="default")
    chip = table["chip"].to_numpy()
    part = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
    latest_part = np.zeros(manifest.chips, int)
    latest_part[chip] = part
    kept = np.flatnonzero(latest_part[chip] == part)
    order = kept[np.argsort(chip[kept], kind="stable")]
    if not np.array_equal(order, np.arange(len(table))):
        table = table.take(order)
    if attributes_file:
        attributes = read_parquet(attributes_file).take(table["chip"])
        for name, column in zip(distinct_names(attributes.column_names, SCHEMA.names), attributes.columns, strict=True):
            table = table.append_column(name, column)
    return table if manifest.crs else table.drop_columns("geometry")


def mending_parts(files: Sequence[Path], chips: int) -> np.ndarray:
    """See `Parts.mended_in`."""
    is_failing, mended_in = np.zeros(chips, bool), np.zeros(chips, int)
    for number, part in enumerate(read_parts(files, ["chip", "status"]), 1):
        own = part["chip"].to_numpy()
        mended_in[own[is_failing[own]]] = number
        is_failing[own] = pc.equal(part["status"], "error").to_numpy()
    return mended_in


def read_parts(files: Sequence[Path], columns: list[str]) -> Iterator[pa.Table]:
    for path in files:
        with reading_a_part(path):
            table = pq.ParquetFile(path, page_checksum_verification=True).read(columns)
        yield table.replace_schema_metadata()
