"""All that labels need to find their chips."""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.store.chip_keys import ChipKeys
from eojev.store.manifest import Manifest
from eojev.store.table import first_rows
from eojev.tasks.questions import TaskQuestion

KEYED_COLUMNS = ("chip", "scene", "row", "col", "digest", "geometry")


@dataclass(frozen=True, eq=False, repr=False)
class ChipIndex:
    manifest: Manifest
    table: pa.Table  # one row for each chip and question
    file_digests: pa.Array | None = field(default=None, kw_only=True)  # where each chip has files of its own

    @property
    def questions(self) -> dict[str, TaskQuestion]:
        return self.manifest.questions

    def first_rows(self) -> np.ndarray:
        return first_rows(self.table)

    def keys_at(self, positions: np.ndarray | pa.Array) -> ChipKeys:
        """Of those rows of the table."""
        columns = [name for name in self.table.column_names if name in KEYED_COLUMNS]
        return self.keys_of(self.table.select(columns).take(positions))

    def keys_of(self, rows: pa.Table) -> ChipKeys:
        source = self.manifest.source
        drawn_from = _hashes([repr((self.manifest.chips, float(source.min_valid), source.max_cloud))])
        return ChipKeys(
            place=self._places(rows),
            imagery=self._imagery(rows),
            pixels=ChipKeys.pixels_of(rows["digest"].fill_null(0).to_numpy()),
            population=drawn_from.repeat(len(rows)),
        )

    def _places(self, rows: pa.Table) -> np.ndarray:
        """Zero for a chip that is not cut from a scene."""
        if not self.manifest.scenes:
            return np.zeros(len(rows), np.uint32)
        if self.manifest.crs:
            return np.fromiter(map(zlib.crc32, rows["geometry"].fill_null(b"").to_pylist()), np.uint32)
        tiling = (next(iter(self.manifest.fingerprints.values())), self.manifest.tile)
        corners = zip(rows["row"].to_pylist(), rows["col"].to_pylist(), strict=True)
        return _hashes([repr((tiling, row, col)) for row, col in corners])

    def _imagery(self, rows: pa.Table) -> np.ndarray:
        """[rows, 2]: of the views from the first view's sensor, in order, and of any others."""
        run = self.manifest
        if run.scenes:
            views = [_views_by_sensor(run, scene, own) for scene, own in enumerate(run.view_identities)]
            of_scenes = np.array(list(map(_hashes, views))).astype(np.uint16)
            return of_scenes[rows["scene"].fill_null(0).to_numpy()]
        if self.file_digests is None:
            hashes = _hashes([" ".join(run.fingerprints.values())]).repeat(len(rows))
        else:
            # A final dot only marks a digest as complete.
            digests = pc.utf8_rtrim(self.file_digests.take(rows["chip"]), ".")
            hashes = _hashes(digests.to_pylist())
        return np.column_stack([hashes, np.zeros(len(rows), np.uint32)]).astype(np.uint16)


def _views_by_sensor(run: Manifest, scene: int, identities: list[str]) -> list[str]:
    """Two renderings of one acquisition count once."""
    sensors = [rendering.sensor for _, rendering in run.renderings_of(scene)]
    first = [identity for identity, sensor in zip(identities, sensors, strict=True) if sensor == sensors[0]]
    others = [identity for identity, sensor in zip(identities, sensors, strict=True) if sensor != sensors[0]]
    return [" ".join(dict.fromkeys(first)), " ".join(dict.fromkeys(others))]


def _hashes(texts: list[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint32)
