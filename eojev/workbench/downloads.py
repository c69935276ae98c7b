"""The files that the page offers. The functions behind the commands write them."""

import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eojev.core.names import distinct_names, file_stem
from eojev.labelling.cards import Json
from eojev.labels.writing import write_label_file
from eojev.store.scratch import Scratch
from eojev.workbench.bench import Bench, NotNow
from eojev.workbench.ledger import table_of


class Download(NamedTuple):
    title: str
    write: Callable[[Path], object]


class Downloads:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._scratch = Scratch()
        self._written: dict[str, Path] = {}
        self._lock = threading.Lock()

    def describe(self) -> list[Json]:
        return [{"name": name, "title": download.title} for name, download in self._offered().items()]

    def write(self, name: str) -> None:
        download = self._offered().get(name)
        if download is None:
            raise NotNow(f"there is no {name} at this step")
        with self._lock:
            if earlier := self._written.pop(name, None):
                shutil.rmtree(earlier.parent, ignore_errors=True)
            path = Path(tempfile.mkdtemp(dir=self._scratch.path), name)
            download.write(path)
            self._written[name] = path

    def written(self, name: str) -> Path:
        if name not in self._written or name not in self._offered():
            raise NotNow(f"{name} has not been written")
        return self._written[name]

    def _offered(self) -> dict[str, Download]:
        """By file name."""
        answers = self._bench.visible_answers()
        offered = {}
        if answers:
            run = answers.view.manifest
            if run.crs:
                offered["results.gpkg"] = Download("GeoPackage", self._write_results)
            if run.tile:
                offered["rasters.zip"] = Download("Rasters", self._write_rasters)
            offered["results.csv"] = Download("Table", self._write_results)
            if answers.view.head:
                offered["head.safetensors"] = Download("Head", self._write_head)
        if answers and self._bench.ledger.step == "finish":
            if answers.view.policy:
                offered["policy.json"] = Download("Policy", answers.view.policy.save)
            offered |= self._of_the_audit()
        return offered | {"labels.csv": Download("All labels", self._write_labels)}

    def _of_the_audit(self) -> dict[str, Download]:
        files = self._bench.work.audit_files()
        offered = {}
        if files.audit_labels.exists():
            offered["report.html"] = Download("Report", self._write_report)
        for path, title in ((files.teach_labels, "Teaching labels"), (files.audit_labels, "Audit labels")):
            if path.exists():
                offered[path.name] = Download(title, partial(shutil.copyfile, path))
        return offered

    def _write_results(self, path: Path) -> None:
        self._bench.results().export(path)

    def _write_rasters(self, path: Path) -> None:
        results = self._bench.results()
        stems = distinct_names(map(file_stem, results.questions))
        with zipfile.ZipFile(path, "w") as archive:
            for question, stem in zip(results.questions, stems, strict=True):
                for raster in results.export(path.with_name(f"{stem}.tif"), question):
                    archive.write(raster, raster.name)

    def _write_head(self, path: Path) -> None:
        head = self._bench.settled_view().head
        if head is None:
            raise NotNow("the labels are too few for a head")
        head.save(path)

    def _write_report(self, path: Path) -> None:
        from eojev.trust.evaluation import evaluate  # scikit-learn is slow to import.

        evaluate(self._bench.results(), self._bench.work.audit_files().audit_labels).report(path)

    def _write_labels(self, path: Path) -> None:
        write_label_file(table_of(self._bench.ledger.labels()), self._bench.work.run, path)
