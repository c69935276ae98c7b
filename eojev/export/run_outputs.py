"""The table and the maps that a run's folder holds."""

from eojev.core.names import distinct_names, file_stem
from eojev.export.formats import of_one_question, write
from eojev.overlays.view import RunView
from eojev.store.folder import RunFolder


def write_run_outputs(view: RunView) -> None:
    manifest = view.manifest
    write(view, RunFolder(view.path).results_file)
    if manifest.crs:
        write(view, view.path / "results.gpkg")
    if not (manifest.crs or manifest.scenes):
        return
    stems = distinct_names(map(file_stem, view.questions))
    for question, stem in zip(view.questions, stems, strict=True):
        own = of_one_question(view, question)
        if manifest.tile:
            write(own, view.path / f"{stem}.tif")
        write(own, view.path / f"{stem}.png")
