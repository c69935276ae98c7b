"""A run's folder. Finished parts are only ever added; everything else can be built from them again."""

import functools
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.core.errors import RunError
from eojev.core.files import has_visible_content, locked, replacing, write_text
from eojev.sources.base import Source
from eojev.store.backdrops import SCENES_DRAWN, Backdrop
from eojev.store.features import FeaturePart, FeatureStore, feature_file, write_feature_file
from eojev.store.formats import read_stored
from eojev.store.manifest import Manifest
from eojev.store.migrations import earlier_feature_part
from eojev.store.parts import Parts, assemble, read_parts
from eojev.store.table import write_parquet


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def manifest_file(self) -> Path:
        return self.path / "manifest.json"

    @property
    def results_file(self) -> Path:
        return self.path / "results.parquet"

    @property
    def parts_folder(self) -> Path:
        """Also holds the run's own copies of what is laid over it, and what its maps need of the source."""
        return self.path / "parts"

    @property
    def head_file(self) -> Path:
        return self.parts_folder / "head.safetensors"

    @property
    def policy_file(self) -> Path:
        return self.parts_folder / "policy.json"

    @property
    def labels_file(self) -> Path:
        return self.parts_folder / "labels.parquet"

    @property
    def attributes_file(self) -> Path:
        return self.parts_folder / "attributes.parquet"

    @property
    def digests_file(self) -> Path:
        return self.parts_folder / "digests.parquet"

    def holds_in_its_record(self, path: Path) -> bool:
        """Whether writing to `path` would harm the run."""
        target = path.resolve()
        own_files = (self.manifest_file.resolve(), self.results_file.resolve())
        return target in own_files or target.is_relative_to(self.parts_folder.resolve())

    def locked(self) -> AbstractContextManager[None]:
        if has_visible_content(self.path) and not self.manifest_file.exists():
            raise RunError(f"{self.path} exists and is not a run; name a new or empty folder")
        return locked(self.path)

    def read_manifest(self) -> Manifest:
        if not self.manifest_file.is_file():
            raise RunError(f"{self.path} is not a run: it has no manifest.json")
        return read_stored(Manifest, self.manifest_file.read_bytes(), self.manifest_file)

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.manifest_file, manifest.model_dump_json(indent=1))
        self.parts_folder.mkdir(exist_ok=True)

    def add_part(self, rows: pa.Table, features: pa.Table) -> None:
        number = max(self._part_numbers(), default=0) + 1
        with replacing(self._features_file(number)) as partial:
            write_feature_file(features, partial)
        # The rows come last: a part exists once they do.
        with replacing(self._rows_file(number)) as partial:
            pq.write_table(rows, partial)

    def has_parts(self) -> bool:
        return bool(self._part_numbers())

    def parts(self, manifest: Manifest) -> Parts:
        """Those that are finished now. They are read when they are first needed."""
        numbers = self._part_numbers()
        attributes = self.attributes_file if self.attributes_file.exists() else None
        read_rows = functools.partial(assemble, [self._rows_file(number) for number in numbers], attributes, manifest)
        return Parts(read_rows, FeatureStore(manifest.features, [self._features(number) for number in numbers]))

    def unfinished(self, chips: int) -> np.ndarray:
        """The chips still to do. One that failed is tried again: its server may be back, or its token new."""
        done = np.zeros(chips, bool)
        for part in read_parts([self._rows_file(number) for number in self._part_numbers()], ["chip", "status"]):
            done[part.filter(pc.field("status") != "error")["chip"].to_numpy()] = True
        return np.flatnonzero(~done)

    def refuse_changed_files(self, source: Source, unfinished: np.ndarray) -> None:
        """Those of an unfinished chip may change, since that is how one that failed is mended."""
        if source.chip_digests is None or not self.digests_file.exists():
            return
        differs = pc.not_equal(pq.read_table(self.digests_file)["digest"], source.chip_digests).to_numpy()
        changed = np.setdiff1d(np.flatnonzero(differs), unfinished)
        if len(changed):
            raise RunError(
                f"{self.path} holds a different run: the source has changed since {len(changed)} of its chips "
                f"were answered, such as {source.outline(changed[0]).id}. Restore the files, or use another folder"
            )

    def write_source_tables(self, source: Source) -> None:
        if source.chip_digests is not None:
            write_parquet(pa.table({"digest": source.chip_digests}), self.digests_file)
        if source.attributes:
            write_parquet(source.attributes, self.attributes_file)

    def read_backdrops(self) -> dict[int, Backdrop]:
        files = {scene: self._backdrop_file(scene) for scene in range(SCENES_DRAWN)}
        return {scene: Backdrop(path.read_bytes()) for scene, path in files.items() if path.exists()}

    def write_backdrop(self, scene: int, backdrop: Backdrop) -> None:
        with replacing(self._backdrop_file(scene)) as partial:
            partial.write_bytes(backdrop.png)

    def _part_numbers(self) -> list[int]:
        files = self.parts_folder.glob("rows-???????.parquet")
        return sorted(int(path.stem.removeprefix("rows-")) for path in files)

    def _rows_file(self, number: int) -> Path:
        return self.parts_folder / f"rows-{number:07}.parquet"

    def _features_file(self, number: int) -> Path:
        return self.parts_folder / f"features-{number:07}.arrow"

    def _backdrop_file(self, scene: int) -> Path:
        return self.parts_folder / f"backdrop-{scene}.png"

    def _features(self, number: int) -> FeaturePart:
        path = self._features_file(number)
        earlier = None if path.exists() else earlier_feature_part(path)
        return earlier or feature_file(path)
