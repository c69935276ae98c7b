"""The features of a run's chips, as Arrow columns of fixed-size lists."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from eojev.core.features import NETWORK_KINDS, FeatureSpec
from eojev.core.giving_way import give_way
from eojev.core.halves import as_float32
from eojev.sources.chip import Chip
from eojev.store.table import reading_a_part

BLOCK_ROWS = 256  # A block's matrix in float64 then stays in the processor's cache.

# Gives a table of `chip` and at least those of the wanted features that the part holds.
FeaturePart = Callable[[Collection[FeatureSpec]], pa.Table]
Sizes = Mapping[FeatureSpec, int]


@dataclass(frozen=True)
class FeatureBlock:
    """Some features of some chips."""

    chips: np.ndarray
    matrices: Mapping[FeatureSpec, np.ndarray]  # each [chips, size], with a row of NaN where a chip lacks it

    @classmethod
    def of(cls, table: pa.Table, sizes: Sizes) -> "FeatureBlock":
        return cls(table["chip"].to_numpy(), {spec: _matrix(table, spec, size) for spec, size in sizes.items()})

    def rows(self, picked: slice | np.ndarray) -> "FeatureBlock":
        return FeatureBlock(self.chips[picked], {spec: matrix[picked] for spec, matrix in self.matrices.items()})

    def with_feature(self, spec: FeatureSpec, matrix: np.ndarray) -> "FeatureBlock":
        return FeatureBlock(self.chips, {**self.matrices, spec: matrix})

    def has(self, specs: Iterable[FeatureSpec]) -> np.ndarray:
        """For each chip, whether it has all of `specs`. A single value may be missing, such as of an empty band."""
        has_all = np.ones(len(self.chips), bool)
        for spec in specs:
            matrix = self.matrices[spec]
            doubtful = np.flatnonzero(np.isnan(matrix[:, 0]))
            has_all[doubtful] &= ~np.isnan(matrix[doubtful]).all(1)
        return has_all

    def joined(self, specs: Iterable[FeatureSpec]) -> np.ndarray:
        """Those features side by side, in a new float64 matrix."""
        matrices = [self.matrices[spec] for spec in specs]
        widened = [as_float32(matrix) if matrix.dtype == np.float16 else matrix for matrix in matrices]
        return np.concatenate(widened, axis=1, dtype=float)


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """Read a part at a time, so that memory does not grow with the run."""

    specs: Sequence[FeatureSpec]  # those that it may hold
    parts: Sequence[FeaturePart]  # oldest first

    @classmethod
    def of_table(cls, specs: Sequence[FeatureSpec], table: pa.Table) -> "FeatureStore":
        return cls(specs, [functools.partial(_whole, table)])

    @functools.cached_property
    def sizes(self) -> dict[FeatureSpec, int]:
        """The usual size of each feature that it holds. A chip with another number of images has another."""
        found: dict[FeatureSpec, int] = {}
        for part in self.parts:
            unseen = [spec for spec in self.specs if spec not in found]
            table = part(unseen)
            for spec in unseen:
                if counts := _chips_by_size(table, spec):
                    found[spec] = max(sorted(counts), key=counts.__getitem__)
        return dict(sorted(found.items(), key=lambda pair: pair[0].name))

    @property
    def best_of_images(self) -> FeatureSpec | None:
        """The feature that best tells one picture from another."""
        return next((spec for kind in (*NETWORK_KINDS, "colour") for spec in self.sizes if spec.kind == kind), None)

    @property
    def chips(self) -> np.ndarray:
        """Those that have features."""
        return np.concatenate([np.array([], int), *(own[is_latest] for own, is_latest in self._chips_of_parts)])

    def blocks(self, sizes: Sizes, chips: np.ndarray | None = None) -> Iterator[FeatureBlock]:
        """The latest features of every chip that has any, or of just `chips`."""
        for part, wanted in self._parts_with(chips):
            whole = FeatureBlock.of(part(sizes), sizes)
            rows = np.flatnonzero(wanted)
            for start in range(0, len(rows), BLOCK_ROWS):
                give_way()
                picked = slice(start, start + BLOCK_ROWS)
                yield whole.rows(picked if len(rows) == len(wanted) else rows[picked])

    def gather(self, sizes: Sizes, chips: np.ndarray) -> FeatureBlock:
        """One block of `chips`, which are sorted."""
        matrices = {spec: np.full((len(chips), size), np.nan, stored_dtype(spec)) for spec, size in sizes.items()}
        for block in self.blocks(sizes, chips):
            rows = np.searchsorted(chips, block.chips)
            for spec, matrix in matrices.items():
                matrix[rows] = block.matrices[spec]
        return FeatureBlock(chips, matrices)

    def in_memory(self, chips: np.ndarray | None = None) -> "FeatureStore":
        """The features of every chip, or of just `chips`, in one part that needs no file."""
        tables = []
        for part, wanted in self._parts_with(chips):
            table = part(self.specs)
            tables.append(table if wanted.all() else table.filter(wanted))
        return FeatureStore.of_table(self.specs, join_feature_tables(tables))

    def _parts_with(self, chips: np.ndarray | None) -> Iterator[tuple[FeaturePart, np.ndarray]]:
        """The parts that hold the latest features of any of `chips`, and in which of their rows."""
        for part, (own_chips, is_latest) in zip(self.parts, self._chips_of_parts, strict=True):
            wanted = is_latest if chips is None else is_latest & np.isin(own_chips, chips)
            if wanted.any():
                yield part, wanted

    @functools.cached_property
    def _chips_of_parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each part's chips, and which of them no later part has again."""
        # Copies, since a view would keep the part's whole file mapped.
        chips = [np.array(part([])["chip"]) for part in self.parts]
        latest = np.zeros(max((own.max(initial=0) for own in chips), default=0) + 1, int)
        for number, own in enumerate(chips):
            latest[own] = number
        return [(own, latest[own] == number) for number, own in enumerate(chips)]


def feature_table(chips: Sequence[Chip]) -> pa.Table:
    """A row for each chip that has features, and a column for each feature and size."""
    chips = [chip for chip in chips if chip.features]
    rows_of: dict[tuple[FeatureSpec, int], list[int]] = defaultdict(list)
    for row, chip in enumerate(chips):
        for spec, vector in chip.features.items():
            rows_of[spec, len(vector)].append(row)
    columns = {"chip": pa.array([chip.index for chip in chips], pa.int64())}
    for (spec, size), rows in rows_of.items():
        limit = np.finfo(stored_dtype(spec)).max
        vectors = np.array([chips[row].features[spec] for row in rows]).clip(-limit, limit)
        columns[column_name(spec, size)] = feature_column(spec, vectors, np.isin(np.arange(len(chips)), rows))
    return pa.table(columns)


def join_feature_tables(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables([feature_table([]), *tables], promote_options="default").combine_chunks()


def feature_column(spec: FeatureSpec, vectors: np.ndarray, is_present: np.ndarray) -> pa.Array:
    """`vectors` in the rows that `is_present` marks, and null in the others."""
    matrix = np.zeros((len(is_present), vectors.shape[1]), stored_dtype(spec))
    matrix[is_present] = vectors
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), vectors.shape[1], mask=pa.array(~is_present))


def column_name(spec: FeatureSpec, size: int) -> str:
    return f"{spec.name}[{size}]"


def stored_dtype(spec: FeatureSpec) -> np.dtype:
    """A network's features are many and need little precision. Statistics are few and can be large."""
    return np.dtype("<f2" if spec.is_from_a_network else "<f4")


def write_feature_file(table: pa.Table, path: Path) -> None:
    """Uncompressed, so that it can be mapped. These numbers would hardly shrink."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def feature_file(path: Path) -> FeaturePart:
    return functools.partial(_mapped, path)


def _mapped(path: Path, _: Collection[FeatureSpec]) -> pa.Table:
    with reading_a_part(path), pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _whole(table: pa.Table, _: Collection[FeatureSpec]) -> pa.Table:
    return table


def _chips_by_size(table: pa.Table, spec: FeatureSpec) -> dict[int, int]:
    counts = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type) and name == column_name(spec, column.type.list_size):
            counts[column.type.list_size] = len(column) - column.null_count
    return counts


def _matrix(table: pa.Table, spec: FeatureSpec, size: int) -> np.ndarray:
    """A view of the table's own memory, unless some chips lack the feature."""
    name = column_name(spec, size)
    if name not in table.column_names:
        return np.full((len(table), size), np.nan, stored_dtype(spec))
    column = table[name].chunk(0) if table[name].num_chunks == 1 else table[name].combine_chunks()
    vectors = column.flatten().to_numpy().reshape(-1, size)
    if not column.null_count:
        return vectors
    matrix = np.full((len(table), size), np.nan, vectors.dtype)
    matrix[column.is_valid().to_numpy(zero_copy_only=False)] = vectors
    return matrix
