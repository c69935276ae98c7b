"""A run's folder. Finished parts are only ever added; everything else can be built from them again."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.errors import RunError
from eojev.files import locked, replacing, write_text
from eojev.jobs.manifest import Manifest
from eojev.sources import Source
from eojev.table import SCHEMA, distinct_names


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def results_file(self) -> Path:
        return self.path / "results.parquet"

    @property
    def parts(self) -> Path:
        """Also holds what the maps and tables need from the source, so that they can be made without it."""
        return self.path / "parts"

    def applied(self, name: str) -> Path:
        """Where the run keeps its own copy of a head, a policy or labels."""
        return self.parts / {"head": "head.safetensors", "policy": "policy.json", "labels": "labels.parquet"}[name]

    def locked(self) -> AbstractContextManager[None]:
        in_use = self.path.is_file() or any(self.path.glob("[!.]*"))
        if in_use and not (self.path / "manifest.json").exists():
            raise RunError(f"{self.path} exists and is not a run; name a new or empty folder")
        return locked(self.path)

    def refuse_changes(self, manifest: Manifest) -> None:
        if (self.path / "manifest.json").exists() and (found := list(Manifest.read(self.path).differences(manifest))):
            lines = "".join(f"\n  {difference}" for difference in found)
            raise RunError(f"{self.path} holds a different run:{lines}\nUse the earlier settings, or another folder.")

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.path / "manifest.json", manifest.model_dump_json(indent=1))
        self.parts.mkdir(exist_ok=True)

    def add_part(self, rows: pa.Table, features: pa.Table) -> None:
        """The rows come last: a part exists once they do."""
        number = max((int(path.stem.partition("-")[2]) for path in self._part_files()), default=0) + 1
        for kind, table in (("features", features), ("rows", rows)):
            with replacing(self.parts / f"{kind}-{number:07}.parquet") as partial:
                pq.write_table(table, partial, use_dictionary=kind == "rows")

    def feature_files(self) -> list[Path]:
        return [path.with_name(path.name.replace("rows", "features")) for path in self._part_files()]

    def track_files(self, source: Source, unfinished: np.ndarray) -> None:
        """Refuse if the files of a finished chip have changed, and remember them as they are now."""
        if (digests := source.chip_digests()) is None:
            return
        path, now = self.parts / "digests.parquet", pa.table({"digest": pa.array(digests, pa.string())})
        if path.exists():
            differs = pc.not_equal(pq.read_table(path)["digest"], now["digest"]).to_numpy()
            if len(changed := np.setdiff1d(np.flatnonzero(differs), unfinished)):
                raise RunError(
                    f"{self.path} holds a different run: the source has changed since {len(changed)} of its chips "
                    f"were answered, such as {source.outline(changed[0]).id}. Restore the files, or use another folder"
                )
        with replacing(path) as partial:
            pq.write_table(now, partial)

    def write_attributes(self, attributes: pa.Table) -> None:
        with replacing(self.parts / "attributes.parquet") as partial:
            pq.write_table(attributes, partial)

    def unfinished(self, chips: int) -> np.ndarray:
        """The chips still to do. One that failed is tried again: its server may be back, or its token new."""
        done = np.zeros(chips, bool)
        for part in self._read_parts(["chip", "status"]):
            done[part.filter(pc.field("status") != "error")["chip"].to_numpy()] = True
        return np.flatnonzero(~done)

    def assemble(self, manifest: Manifest) -> pa.Table:
        """Each chip's latest rows, in the source's order, with the source's attributes."""
        parts = list(self._read_parts(SCHEMA.names)) or [SCHEMA.empty_table()]
        table = pa.concat_tables(parts)
        chip, part = table["chip"].to_numpy(), np.repeat(np.arange(len(parts)), list(map(len, parts)))
        latest = np.zeros(manifest.chips, int)
        latest[chip] = part
        kept = np.flatnonzero(latest[chip] == part)
        order = kept[np.argsort(chip[kept], kind="stable")]
        if not np.array_equal(order, np.arange(len(table))):
            table = table.take(order)
        if (self.parts / "attributes.parquet").exists():
            attributes = pq.read_table(self.parts / "attributes.parquet").take(table["chip"])
            for name, column in zip(
                distinct_names(attributes.column_names, SCHEMA.names), attributes.columns, strict=True
            ):
                table = table.append_column(name, column)
        return table if manifest.crs else table.drop_columns("geometry")

    def _part_files(self) -> list[Path]:
        return sorted(self.parts.glob("rows-*.parquet"))

    def _read_parts(self, columns: list[str]) -> Iterator[pa.Table]:
        for path in self._part_files():
            try:
                yield pq.ParquetFile(path).read(columns)
            except (pa.ArrowException, OSError):
                raise RunError(
                    f"{path} is damaged; delete it, and the same `eojev run` computes its chips again"
                ) from None
