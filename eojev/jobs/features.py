"""The features of a run's chips, stored beside its parts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.chip import Chip

# Named features of the same chips, each [chips, size], with a row of NaN where a chip has none.
FeatureBlock = dict[str, np.ndarray]
# A model's features are many and need little precision. Statistics are few and can be large.
FULL_PRECISION = ("colour", "bands", "answers")


def feature_table(chips: Sequence[Chip]) -> pa.Table:
    chips = [chip for chip in chips if chip.features]
    columns = {"chip": pa.array([chip.index for chip in chips], pa.int64())}
    for name in dict.fromkeys(name for chip in chips for name in chip.features):
        dtype = _dtype(name)
        limit = np.finfo(dtype).max
        vectors = (chip.features.get(name) for chip in chips)
        blobs = [None if each is None else each.clip(-limit, limit).astype(dtype).tobytes() for each in vectors]
        columns[name] = pa.array(blobs, pa.binary())
    return pa.table(columns)


def feature_sizes(files: Sequence[Path]) -> dict[str, int]:
    """The usual length of each stored feature. A chip with another number of images has another."""
    sizes: dict[str, int] = {}
    for path in files:
        file = pq.ParquetFile(path)
        for name in set(file.schema_arrow.names) - {"chip", *sizes}:
            usual = pc.mode(pc.binary_length(file.read([name])[name]))[0]["mode"].as_py()
            sizes[name] = usual // _dtype(name).itemsize
    return dict(sorted(sizes.items()))


def feature_blocks(
    files: Sequence[Path], sizes: Mapping[str, int], only: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, FeatureBlock]]:
    """Chip numbers and their features, a part at a time, so that memory does not grow with the run."""
    for path in files:
        file = pq.ParquetFile(path)
        chips = file.read(["chip"])["chip"].to_numpy()
        wanted = np.ones(len(chips), bool) if only is None else np.isin(chips, only)
        if wanted.any():
            stored = [name for name in ("chip", *sizes) if name in file.schema_arrow.names]
            yield unpack_features(file.read(stored).filter(wanted), sizes)


def unpack_features(table: pa.Table, sizes: Mapping[str, int]) -> tuple[np.ndarray, FeatureBlock]:
    return table["chip"].to_numpy(), {name: _matrix(table, name, size) for name, size in sizes.items()}


def gather_features(files: Sequence[Path], sizes: Mapping[str, int], chips: np.ndarray) -> FeatureBlock:
    """The features of `chips`, which are sorted."""
    block = {name: np.full((len(chips), size), np.nan, np.float32) for name, size in sizes.items()}
    for found, part in feature_blocks(files, sizes, chips):
        for name in sizes:
            block[name][np.searchsorted(chips, found)] = part[name]
    return block


def _matrix(table: pa.Table, name: str, size: int) -> np.ndarray:
    dtype = _dtype(name)
    matrix = np.full((len(table), size), np.nan, np.float32)
    if name in table.column_names:
        for row, blob in zip(matrix, table[name].to_pylist(), strict=True):
            if blob is not None and len(blob) == size * dtype.itemsize:
                row[:] = np.frombuffer(blob, dtype)
    return matrix


def _dtype(name: str) -> np.dtype:
    return np.dtype("<f4" if name.partition(":")[0] in FULL_PRECISION else "<f2")
