"""A run's results. Nothing here needs the model or the imagery."""

import logging
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from d3_runtime import unknown_name
from eojev.errors import InputError, RunError
from eojev.heads.head import Head
from eojev.jobs.folder import RunFolder
from eojev.jobs.manifest import Manifest
from eojev.options import option_names
from eojev.questions import TaskQuestion
from eojev.table import of_question, write_parquet
from eojev.trust.policy import Policy

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Chips:
    """All that labels need to find their chips."""

    manifest: Manifest
    table: pa.Table

    def keys_of(self, rows: pa.Table) -> list[str | None]:
        """Where a chip is cut from a scene, a short hash of its ground. Every scene has a chip called r0_c0."""
        manifest = self.manifest
        if manifest.crs and manifest.scenes:
            places = rows["geometry"].to_pylist()
        elif manifest.scenes:
            scene = next(iter(manifest.fingerprints.values())), manifest.scenes[0].tile
            places = [
                repr((scene, *corner)).encode()
                for corner in zip(rows["row"].to_pylist(), rows["col"].to_pylist(), strict=True)
            ]
        else:
            return [None] * len(rows)
        # With a letter first, so that no spreadsheet takes it for a number.
        return [place and f"k{zlib.crc32(place):08x}" for place in places]


class Results(Chips):
    """`table` has one row for each chip and question."""

    def __init__(self, folder: RunFolder, manifest: Manifest, table: pa.Table) -> None:
        self.folder, self.manifest, self.table = folder, manifest, table
        # Read now, so that they are the ones behind `table` even after a later `apply`.
        head, policy = folder.applied("head"), folder.applied("policy")
        self.head = Head.load(head) if head.exists() else None
        self.policy = Policy.load(policy) if policy.exists() else None

    def __repr__(self) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.statuses().items())
        return f"<Results {self.path}: {statuses}; questions {', '.join(self.questions)}>"

    def _repr_html_(self) -> str:
        from eojev.export.notebook import notebook_view

        return notebook_view(self)

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def questions(self) -> dict[str, TaskQuestion]:
        return self.manifest.questions

    def distinct(self, column: str, question: str | None = None) -> dict[Any, int]:
        """How many rows have each value of `column`, of one question or all."""
        rows = self.table.select(["question", column])
        values = (rows if question is None else of_question(rows, question))[column].drop_null()
        return {each["values"]: each["counts"] for each in pc.value_counts(values).to_pylist()}

    @property
    def chips_done(self) -> int:
        return pc.count_distinct(self.table["chip"]).as_py()

    def refuse_unfinished(self) -> None:
        """The chips done so far lie at one end of the source, so a sample of them says nothing of the rest."""
        if self.chips_done < self.manifest.chips:
            raise RunError(f"an audit needs the whole run, and {self.path} is unfinished; run its command again first")

    def question_named(self, name: str | None) -> str:
        """`name` if the run has such a question, or by default its first."""
        if name is not None and name not in self.questions:
            raise InputError(unknown_name("question", name, self.questions))
        return next(iter(self.questions)) if name is None else name

    def statuses(self) -> dict[str, int]:
        """How many chips are ok, nodata and error."""
        counts = self.table.group_by("status", use_threads=False).aggregate([("chip", "count_distinct")]).to_pydict()
        found = dict(zip(counts["status"], counts["chip_count_distinct"], strict=True))
        return {status: found[status] for status in ("ok", "nodata", "error") if status in found}

    def problems(self) -> dict[tuple[str, str], int]:
        """How many chips have each status and message other than ok, errors first."""
        failed = self.table.select(["status", "message", "chip"]).filter(pc.field("status") != "ok")
        counts = failed.group_by(["status", "message"], use_threads=False).aggregate([("chip", "count_distinct")])
        rows = counts.sort_by([("status", "ascending"), ("chip_count_distinct", "descending")]).to_pylist()
        return {(row["status"], row["message"]): row["chip_count_distinct"] for row in rows}

    def counts(self, question: str | None = None) -> dict[str, int]:
        """How many chips got each answer."""
        name = self.question_named(question)
        found, asked = self.distinct("answer", name), self.questions[name]
        return {text: found.pop(key, 0) for key, text in zip(asked.keys, option_names(asked), strict=True)} | found

    def to_pandas(self, *, wide: bool = False) -> Any:
        """Without geometry. `wide` gives one row for each chip, with columns for each question."""
        table = self._shaped(wide)
        return table.drop_columns([name for name in table.column_names if name == "geometry"]).to_pandas()

    def to_geopandas(self, *, wide: bool = False) -> Any:
        """`wide` gives one row for each chip, with columns for each question."""
        import geopandas

        frame = self._shaped(wide).to_pandas()
        blobs = frame.pop("geometry") if self.manifest.crs else [None] * len(frame)
        return geopandas.GeoDataFrame(frame, geometry=geopandas.GeoSeries.from_wkb(blobs), crs=self.manifest.crs)

    def plot(self, question: str | None = None) -> Any:
        """A matplotlib figure of the imagery, the answers and a legend: for one question, or by default for all."""
        from eojev.export.picture import draw

        return draw(self, list(self.questions) if question is None else [self.question_named(question)])

    def export(self, path: str | os.PathLike[str], question: str | None = None) -> list[Path]:
        """Write a .parquet, .gpkg, .geojson, .csv, .jsonl, .tif or .png file. Returns the files written."""
        from eojev.export import export

        return export(self, Path(path).expanduser(), question)

    def save(self) -> None:
        """Write the table and the maps of the run's folder."""
        from eojev.export import write_run_outputs

        write_parquet(self.table, self.manifest.crs, self.folder.results_file)
        write_run_outputs(self)

    def _shaped(self, wide: bool) -> pa.Table:
        from eojev.export.tables import one_row_per_chip

        return one_row_per_chip(self) if wide else self.table


RunLike = Results | str | os.PathLike[str]


def open_run(run: RunLike) -> Results:
    """The results in a run's folder, or as many as an interrupted run has finished."""
    from eojev.jobs.applied import rebuild

    if isinstance(run, Results):
        return run
    folder = RunFolder(Path(run).expanduser())
    manifest = Manifest.read(folder.path)
    saved = folder.results_file.exists()
    results = Results(folder, manifest, pq.read_table(folder.results_file)) if saved else rebuild(folder, manifest)
    if results.chips_done < manifest.chips:
        log.warning("%s is unfinished: %d of %d chips.", run, results.chips_done, manifest.chips)
    return results
