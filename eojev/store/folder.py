"""A run's folder. Finished parts are only ever added; everything else can be built from them again."""

import functools
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import RunError
from eojev.core.files import has_visible_content, locked, replacing, write_text
from eojev.store.backdrops import DATES_DRAWN, Backdrop
from eojev.store.features import FeatureStore
from eojev.store.formats import read_stored
from eojev.store.manifest import Manifest
from eojev.store.part_files import PartFiles
from eojev.store.parts import Parts, assemble, mending_parts, read_parts
from eojev.store.table import read_parquet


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
    def stand_in_file(self) -> Path:
        """The head that `--agree` fitted to the model's answers."""
        return self.parts_folder / "stand-in.safetensors"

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
    def footprints_file(self) -> Path:
        return self.parts_folder / "footprints.arrow"

    @property
    def aoi_file(self) -> Path:
        return self.parts_folder / "aoi.arrow"

    @property
    def digests_file(self) -> Path:
        return self.parts_folder / "digests.parquet"

    @property
    def revisions_file(self) -> Path:
        return self.parts_folder / "revisions.parquet"

    @property
    def search_file(self) -> Path:
        return self.parts_folder / "search.arrow"

    @property
    def workbench_folder(self) -> Path:
        return self.parts_folder / "workbench"

    @property
    def part_files(self) -> PartFiles:
        return PartFiles(self.parts_folder)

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

    def manifest_so_far(self) -> Manifest | None:
        """None for a run that has not begun."""
        return self.read_manifest() if self.manifest_file.exists() else None

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.manifest_file, manifest.model_dump_json(indent=1))
        self.parts_folder.mkdir(exist_ok=True)

    def parts(self, manifest: Manifest, *, with_attributes: bool = True) -> Parts:
        """Those that are finished now. They are read when they are first needed."""
        files = self.part_files
        numbers = files.numbers()
        attributes = self.attributes_file if with_attributes and self.attributes_file.exists() else None
        rows_files = list(map(files.rows_file, numbers))
        return Parts(
            read_rows=functools.partial(assemble, rows_files, attributes, manifest),
            features=FeatureStore(manifest.features, list(map(files.features, numbers))),
            mended_in=functools.partial(mending_parts, rows_files, manifest.chips),
        )

    def read_file_digests(self) -> pa.Array | None:
        return read_parquet(self.digests_file)["digest"].combine_chunks() if self.digests_file.exists() else None

    def unfinished(self, chips: int) -> np.ndarray:
        """The chips still to do. One that failed is tried again: its server may be back, or its token new."""
        files = self.part_files
        done = np.zeros(chips, bool)
        for part in read_parts(list(map(files.rows_file, files.numbers())), ["chip", "status"]):
            done[part["chip"].to_numpy()] = pc.not_equal(part["status"], "error").to_numpy()
        return np.flatnonzero(~done)

    def read_backdrops(self) -> dict[int, Backdrop]:
        """One that is damaged is left out. The next run draws it again."""
        files = {scene: self._backdrop_file(scene) for scene in range(DATES_DRAWN)}
        found = {scene: Backdrop(path.read_bytes()) for scene, path in files.items() if path.exists()}
        return {scene: backdrop for scene, backdrop in found.items() if backdrop.is_whole}

    def write_backdrop(self, scene: int, backdrop: Backdrop) -> None:
        with replacing(self._backdrop_file(scene)) as partial:
            partial.write_bytes(backdrop.png)

    def _backdrop_file(self, scene: int) -> Path:
        return self.parts_folder / f"backdrop-{scene}.png"
