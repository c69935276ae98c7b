"""The table of export formats."""

import contextlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from eojev.core.digests import short_digest
from eojev.core.errors import InputError, RunError
from eojev.core.outputs import Labels, drafting, publish, refuse_to_replace
from eojev.overlays.view import RunView
from eojev.store.folder import RunFolder
from eojev.store.table import of_question, read_parquet

# It takes a path in an empty folder, and returns the files that it wrote.
Writer = Callable[[RunView, Path], list[Path]]

# They are named, not imported, since matplotlib and pyogrio are slow to import.
WRITERS = {
    ".parquet": "eojev.export.tables:write_geoparquet",
    ".gpkg": "eojev.export.vectors:write_geopackage",
    ".geojson": "eojev.export.geojson:write_geojson",
    ".csv": "eojev.export.tables:write_csv",
    ".jsonl": "eojev.export.tables:write_json_lines",
    ".tif": "eojev.export.rasters:write_rasters",
    ".tiff": "eojev.export.rasters:write_rasters",
    ".png": "eojev.export.picture:write_picture",
}


def export(view: RunView, path: Path, question: str | None = None, writer: Writer | None = None) -> list[Path]:
    """In the format that the path's ending names, and never over a file that is someone's work."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"cannot tell a format from {path.name}; end it in one of {', '.join(WRITERS)}")
    if RunFolder(view.path).holds_in_its_record(path):
        raise InputError(f"{path} is part of the run; write to another file")
    if not path.resolve().is_relative_to(view.path.resolve()):  # A run may lie inside its source's folder.
        view.manifest.source.refuse_to_overwrite(path)
    labels = Labels(len(view.labels), short_digest(os.fsencode(view.path.resolve())))
    with drafting(path) as first_draft:
        written = (writer or write)(view if question is None else of_one_question(view, question), first_draft)
        drafts = {path.with_name(draft.name): draft for draft in written}
        for target, draft in drafts.items():
            refuse_to_replace(target, draft, labels, _hold_the_same)
        for target, draft in drafts.items():
            publish(draft, target, labels)
    return list(drafts)


def write(view: RunView, path: Path) -> list[Path]:
    return pkgutil.resolve_name(WRITERS[path.suffix.lower()])(view, path)


def of_one_question(view: RunView, question: str) -> RunView:
    name = view.question_named(question)
    if len(view.questions) == 1:
        return view
    manifest = view.manifest.model_copy(update={"questions": {name: view.questions[name]}})
    return replace(view, manifest=manifest, table=of_question(view.table, name))


def _hold_the_same(one: Path, other: Path) -> bool:
    """For the formats that can hold one table in different bytes."""
    if one.suffix.lower() == ".parquet":
        with contextlib.suppress(RunError):
            return read_parquet(one).equals(read_parquet(other))
    if one.suffix.lower() != ".gpkg":
        return False
    from eojev.export.vectors import hold_the_same  # pyogrio is slow to import.

    return hold_the_same(one, other)
