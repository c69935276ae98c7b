"""Gives results a folder of their own."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from eojev.core.errors import DecisionError, RunError
from eojev.core.files import cannot_write, has_visible_content
from eojev.export.run_outputs import write_run_outputs
from eojev.overlays.copies import store_head_and_policy, store_labels
from eojev.overlays.view import RunView
from eojev.store.folder import RunFolder
from eojev.store.search_index import renew_search_index
from eojev.store.table import read_parquet

View = TypeVar("View", bound=RunView)


def saved_in(view: View, path: Path) -> View:
    """With the head, policy and labels that `view` has, whatever was applied to its run since."""
    origin, target = RunFolder(view.path), RunFolder(path)
    if has_visible_content(path):
        if not _holds_the_same(target, view):
            raise RunError(f"{path} holds other results or files; name a new or empty folder")
    else:
        with target.locked():
            _copy_parts(origin, target)
            store_head_and_policy(target, view.head, view.policy)
            store_labels(target, view.labels)
            target.write_manifest(view.manifest)  # Only now is it a run.
            write_run_outputs(replace(view, path=path, scratch=None))
            renew_search_index(target.search_file, view.parts.features, view.table)
    return replace(view, path=path, parts=target.parts(view.manifest), scratch=None)


def _copy_parts(origin: RunFolder, target: RunFolder) -> None:
    try:
        shutil.copytree(origin.parts_folder, target.parts_folder, ignore=shutil.ignore_patterns(".*"))
    except BaseException as error:
        shutil.rmtree(target.parts_folder, ignore_errors=True)  # so that the same call can be made again
        if isinstance(error, OSError):
            raise cannot_write(target.path, error) from None
        raise


def _holds_the_same(folder: RunFolder, view: RunView) -> bool:
    """A notebook's cells are run more than once."""
    try:
        return folder.read_manifest() == view.manifest and read_parquet(folder.results_file).equals(view.table)
    except DecisionError:
        return False
