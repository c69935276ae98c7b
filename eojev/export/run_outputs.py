"""The table and the maps that a run's folder holds."""

from pathlib import Path

from eojev.core.names import distinct_names, file_stem
from eojev.core.outputs import Receipt, drafting, publish, set_aside_if_changed
from eojev.export.formats import of_one_question, write
from eojev.overlays.view import RunView
from eojev.store.folder import RunFolder

SIGNATURES = {".tif": b'name="QUESTION"', ".png": b"Matplotlib"}
LONGEST_HEADER = 2**20


def write_run_outputs(view: RunView) -> None:
    if view.scratch:  # Nobody would find them.
        return
    manifest = view.manifest
    write(view, RunFolder(view.path).results_file)
    if manifest.crs:
        _renew(view, view.path / "results.gpkg")
    if not (manifest.crs or manifest.scenes):
        return
    stems = distinct_names(map(file_stem, view.questions))
    for question, stem in zip(view.questions, stems, strict=True):
        own = of_one_question(view, question)
        if manifest.tile:
            rasters = _renew(own, view.path / f"{stem}.tif")
            _remove_stale_verdicts(set(rasters))
        _renew(own, view.path / f"{stem}.png")


def _renew(view: RunView, path: Path) -> list[Path]:
    with drafting(path) as first_draft:
        drafts = {path.with_name(draft.name): draft for draft in write(view, first_draft)}
        _keep_changes(list(drafts))
        for target, draft in drafts.items():
            publish(draft, target)
    return list(drafts)


def _remove_stale_verdicts(rasters: set[Path]) -> None:
    """Those of a policy that the run no longer has."""
    for path in rasters:
        accepted = path.with_stem(f"{path.stem}.accepted")
        if accepted not in rasters:
            _keep_changes([accepted])
            accepted.unlink(missing_ok=True)


def _keep_changes(paths: list[Path]) -> None:
    set_aside_if_changed([path for path in paths if path.exists() and not _is_from_an_earlier_release(path)])


def _is_from_an_earlier_release(path: Path) -> bool:
    """Those wrote no receipts. Their GeoPackages are always kept, since people edit those in place."""
    if Receipt.of(path).digests or path.suffix not in SIGNATURES:
        return False
    with path.open("rb") as file:
        return SIGNATURES[path.suffix] in file.read(LONGEST_HEADER)
