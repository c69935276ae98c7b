"""All that labels need to find their chips."""

import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eojev.store.manifest import Manifest
from eojev.tasks.questions import TaskQuestion


@dataclass(frozen=True, eq=False, repr=False)
class ChipIndex:
    manifest: Manifest
    table: pa.Table  # one row for each chip and question

    @property
    def questions(self) -> dict[str, TaskQuestion]:
        return self.manifest.questions

    def first_rows(self) -> np.ndarray:
        """For each chip, in order, where in the table its first row is."""
        _, positions = np.unique(self.table["chip"].to_numpy(), return_index=True)
        return positions

    def keys_of(self, rows: pa.Table) -> list[str | None]:
        """Where a chip is cut from a scene, a short hash of its ground. Every scene has a chip called r0_c0."""
        if not self.manifest.scenes:
            return [None] * len(rows)
        if self.manifest.crs:
            places = rows["geometry"].to_pylist()
        else:
            first_fingerprint = next(iter(self.manifest.fingerprints.values()))
            tiling = (first_fingerprint, self.manifest.tile)
            corners = zip(rows["row"].to_pylist(), rows["col"].to_pylist(), strict=True)
            places = [repr((tiling, row, col)).encode() for row, col in corners]
        # With a letter first, so that no spreadsheet takes it for a number.
        return [f"k{zlib.crc32(place):08x}" if place else None for place in places]
