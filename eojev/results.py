"""A run's results. Nothing here needs the model or the imagery."""

import logging
import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from d3_runtime import Question, unknown_name
from eojev.errors import InputError
from eojev.jobs.folder import RunFolder
from eojev.jobs.manifest import Manifest
from eojev.options import option_names
from eojev.table import of_question, write_parquet

log = logging.getLogger(__name__)


class Results:
    """`table` has one row for each chip and question."""

    def __init__(self, folder: RunFolder, manifest: Manifest, table: pa.Table) -> None:
        self.folder, self.manifest, self.table = folder, manifest, table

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
    def questions(self) -> dict[str, Question]:
        return self.manifest.questions

    @property
    def answered_by(self) -> str:
        return self.manifest.model.name if self.manifest.model else "no model"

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
        answers = of_question(self.table.select(["question", "status", "answer"]), name, answered=True)["answer"]
        found = {each["values"]: each["counts"] for each in pc.value_counts(answers).to_pylist()}
        asked = self.questions[name]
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


def open_run(path: "str | os.PathLike[str] | Results") -> Results:
    """The results in a run's folder, or as many as an interrupted run has finished."""
    if isinstance(path, Results):
        return path
    folder = RunFolder(Path(path).expanduser())
    manifest = Manifest.read(folder.path)
    finished = folder.results_file.exists()
    results = Results(folder, manifest, pq.read_table(folder.results_file) if finished else folder.assemble(manifest))
    if not finished:
        log.warning("%s is unfinished: %d of %d chips.", path, sum(results.statuses().values()), manifest.chips)
    return results
