"""A run's results as files for a GIS, a spreadsheet or a report."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from eojev.errors import InputError
from eojev.files import file_stem
from eojev.table import distinct_names, of_question, write_parquet

if TYPE_CHECKING:
    from eojev.results import Results

log = logging.getLogger(__name__)

SUFFIXES = (".parquet", ".gpkg", ".geojson", ".csv", ".jsonl", ".tif", ".tiff", ".png")


def export(results: "Results", path: Path, question: str | None = None) -> list[Path]:
    from eojev.export import picture, rasters, tables

    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot tell a format from {path.name}; end it in one of {', '.join(SUFFIXES)}")
    refuse_to_overwrite_inputs(results, path)
    if question is not None:
        name = results.question_named(question)
        only = results.manifest.model_copy(update={"questions": {name: results.questions[name]}})
        results = type(results)(results.folder, only, of_question(results.table, name))
    first, *others = results.questions
    match suffix:
        case ".tif" | ".tiff":
            if others:
                log.warning("A raster holds one question. This is %r; --question picks another.", first)
            return rasters.write_rasters(results, first, path)
        case ".png":
            picture.write_picture(results, list(results.questions), path)
        case ".parquet":
            write_parquet(results.table, results.manifest.crs, path)
        case ".csv":
            tables.write_csv(results, path)
        case ".jsonl":
            tables.write_json_lines(results, path)
        case _:
            tables.write_vector(results, path)
    return [path]


def write_run_outputs(results: "Results") -> None:
    """What a run's folder holds beside its table."""
    manifest = results.manifest
    if not (manifest.crs or manifest.scenes):
        return
    from eojev.export import picture, rasters, tables

    if manifest.crs:
        tables.write_vector(results, results.path / "results.gpkg")
    for name, stem in zip(results.questions, distinct_names(list(map(file_stem, results.questions))), strict=True):
        if manifest.scenes and manifest.scenes[0].tile:
            rasters.write_rasters(results, name, results.path / f"{stem}.tif")
        picture.write_picture(results, [name], results.path / f"{stem}.png")


def refuse_to_overwrite_inputs(results: "Results", path: Path) -> None:
    results.manifest.source.refuse_to_overwrite(path, unless_in=results.path)
    target, run = path.resolve(), results.path.resolve()
    if target in (run / "manifest.json", run / "results.parquet") or target.is_relative_to(run / "parts"):
        raise InputError(f"{path} is part of the run; write to another file")
