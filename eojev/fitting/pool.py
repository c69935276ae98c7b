"""The runs that one head learns from, as one set of chips."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.features import FeatureSpec
from eojev.fitting.compatibility import refuse_unlike_runs
from eojev.overlays.binding import Binding
from eojev.overlays.training_ground import NO_WINDOWS, windows_of
from eojev.overlays.view import RunView
from eojev.store.features import FeaturePart, FeatureStore
from eojev.store.groups import groups_of
from eojev.store.table import SCHEMA
from eojev.tasks.questions import TaskQuestion

GROUPED_BY = ("id", "group_id", "scene", "row", "col", "digest", "geometry")
SHARED_COLUMNS = [name for name in SCHEMA.names if name != "geometry"]


@dataclass(frozen=True)
class Pool:
    """Each run's chips are numbered on from those of the run before. A pool of one run is that run."""

    views: Sequence[RunView]

    def __post_init__(self) -> None:
        if len(self.views) > 1:
            refuse_unlike_runs(self.views)

    @property
    def questions(self) -> dict[str, TaskQuestion]:
        return self.views[0].questions

    @cached_property
    def table(self) -> pa.Table:
        return self.joined([view.table for view in self.views])

    @cached_property
    def model_rows(self) -> pa.Table:
        """With nothing laid over them."""
        return self.joined([view.parts.rows for view in self.views])

    @cached_property
    def features(self) -> FeatureStore:
        """Those that all of the runs have."""
        stores = [view.parts.features for view in self.views]
        first, *others = stores
        if not others:
            return first
        specs = [spec for spec, size in first.sizes.items() if all(each.sizes.get(spec) == size for each in others)]
        parts: list[FeaturePart] = []
        for store, start in zip(stores, self._starts, strict=False):
            parts += [functools.partial(_part_from, start, part) for part in store.parts]
        return FeatureStore(specs, parts)

    def joined(self, tables: Sequence[pa.Table]) -> pa.Table:
        """One table from a table for each run, with its column `chip` numbered as in the pool."""
        if len(tables) == 1:
            return tables[0]
        shared = [name for name in tables[0].column_names if name in SHARED_COLUMNS]
        return pa.concat_tables(map(_numbered_from, self._starts, (table.select(shared) for table in tables)))

    def binding(self, questions: Collection[str]) -> Binding:
        first, *others = (Binding.of(view.manifest, view.table, questions) for view in self.views)
        return first.widened_by(others)

    def groups_of(self, rows: pa.Table, fewest: int) -> np.ndarray:
        """A number for each row, which chips that resemble each other share.

        Runs on one grid show the same ground. With `fewest` grounds or more, each is one group, and else each is split.
        """
        runs_by_ground = defaultdict(list)
        for view, is_own, own_rows in self._by_run(rows):
            run = view.manifest
            ground = (*(scene.grid for scene in run.scenes), run.tile, len(run.dates)) if run.scenes else view
            runs_by_ground[ground].append((run, np.flatnonzero(is_own), own_rows))
        found = np.zeros(len(rows), int)
        for alike in runs_by_ground.values():
            runs, positions, tables = zip(*alike, strict=True)
            own = np.concatenate(positions)
            found[own] = found.max() + 1
            if len(runs_by_ground) < fewest:
                joined = _grouping_columns(tables).append_column("chip", rows["chip"].take(own))
                found[own] += groups_of(joined, runs[0], fewest)
        return found

    def windows_of(self, rows: pa.Table) -> np.ndarray:
        """NaN for a chip that is not cut from a scene."""
        found = np.full((len(rows), NO_WINDOWS.shape[1]), np.nan)
        for view, is_own, own_rows in self._by_run(rows):
            if len(windows := windows_of(own_rows, view.manifest)):
                found[is_own] = windows
        return found

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(view.manifest.chips for view in self.views)])

    def _by_run(self, rows: pa.Table) -> Iterator[tuple[RunView, np.ndarray, pa.Table]]:
        """Each run that has any of `rows`, which of them those are, and its own rows for their chips."""
        if len(self.views) == 1:
            yield self.views[0], np.ones(len(rows), bool), rows
            return
        chips = rows["chip"].to_numpy()
        for view, start, end in zip(self.views, self._starts, self._starts[1:], strict=False):
            is_own = (start <= chips) & (chips < end)
            if is_own.any():
                positions = pc.index_in(pa.array(chips[is_own] - start), view.table["chip"].combine_chunks())
                yield view, is_own, view.table.take(positions)


def _grouping_columns(tables: Sequence[pa.Table]) -> pa.Table:
    """One table, with those columns that chips are grouped by and that all of them have."""
    shared = [name for name in GROUPED_BY if all(name in table.column_names for table in tables)]
    return pa.concat_tables([table.select(shared) for table in tables])


def _numbered_from(start: int, table: pa.Table) -> pa.Table:
    return table.set_column(table.column_names.index("chip"), "chip", pc.add(table["chip"], start))


def _part_from(start: int, part: FeaturePart, specs: Collection[FeatureSpec]) -> pa.Table:
    return _numbered_from(start, part(specs))
