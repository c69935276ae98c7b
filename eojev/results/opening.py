"""`eojev.open_run`"""

import functools
import logging
from pathlib import Path

from eojev.core.errors import RunError
from eojev.core.files import PathLike
from eojev.overlays.copies import still_valid, stored_head, stored_labels, stored_policy
from eojev.overlays.verdicts import with_guarantees
from eojev.overlays.view import overlay
from eojev.results.handle import Results
from eojev.store.folder import RunFolder
from eojev.store.table import read_parquet, with_newer_columns

log = logging.getLogger(__name__)

RunLike = Results | PathLike


def open_run(run: RunLike) -> Results:
    """Open the results of a run, or as many as an interrupted one has finished. It changes no file.

    Args:
        run: The run's folder, from this release or an earlier one.
    """
    if isinstance(run, Results):
        return run
    results = read_results(folder_of(run))
    if results.chips_done < results.manifest.chips:
        log.warning("%s is unfinished: %d of %d chips.", run, results.chips_done, results.manifest.chips)
        for path in folder_of(run).part_files.missing():
            log.warning("%s is missing; the same `eojev run` computes its chips again.", path)
    elif not results.is_finished:
        log.warning("%s is unfinished: the model has not been asked all that it must be.", run)
    return results


def folder_of(run: RunLike) -> RunFolder:
    return RunFolder(run.path if isinstance(run, Results) else Path(run).expanduser())


def read_results(folder: RunFolder) -> Results:
    manifest = folder.read_manifest()
    parts = folder.parts(manifest)
    head, policy, labels = stored_head(folder), stored_policy(folder), stored_labels(folder)
    backdrops, file_digests = folder.read_backdrops(), folder.read_file_digests()
    bare = functools.partial(
        Results, manifest, path=folder.path, parts=parts, backdrops=backdrops, file_digests=file_digests
    )
    # Whatever changes a run deletes its table first, so one that is there is up to date.
    if folder.results_file.exists():
        try:
            stored = read_parquet(folder.results_file)
            table = with_newer_columns(stored)
            if policy and "guarantee" not in stored.column_names:
                table = with_guarantees(table, policy, manifest)
            return bare(table, head=head, policy=policy, labels=labels)
        except RunError:
            log.warning("%s is damaged, so the results are read from the run's parts.", folder.results_file)
    if not manifest.has_fixed_overlays:
        policy = still_valid(policy, head)
    return overlay(bare(parts.rows), head, policy, labels)
