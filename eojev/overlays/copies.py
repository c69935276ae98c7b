"""A run's own copies of its head, its policy and its labels."""

import logging

import pyarrow as pa

from eojev.core.errors import RunError
from eojev.labels.columns import LABELS, labels_in
from eojev.overlays.head import Head
from eojev.overlays.policy import Policy
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.table import read_parquet, write_parquet

log = logging.getLogger(__name__)


def stored_head(folder: RunFolder) -> Head | None:
    return Head.load(folder.head_file) if folder.head_file.exists() else None


def stored_policy(folder: RunFolder) -> Policy | None:
    return Policy.load(folder.policy_file) if folder.policy_file.exists() else None


def stored_labels(folder: RunFolder) -> pa.Table:
    return read_parquet(folder.labels_file) if folder.labels_file.exists() else LABELS.empty_table()


def recover_labels(folder: RunFolder, manifest: Manifest) -> None:
    """Restores a lost file of labels from the run's table. Call it before that table is written anew."""
    if folder.labels_file.exists() or not folder.results_file.exists():
        return
    try:
        shown = labels_in(read_parquet(folder.results_file, LABELS.names))
    except RunError:
        return
    if not len(shown):
        return
    of_the_source = labels_in(folder.parts(manifest).rows)
    applied = shown.join(of_the_source, ["chip", "question", "label"], join_type="left anti")
    if len(applied):
        log.warning("%s was missing, and is restored from the run's table.", folder.labels_file)
        store_labels(folder, applied.select(LABELS.names))


def still_valid(policy: Policy | None, head: Head | None) -> Policy | None:
    """A run's policy stays only while the scores that it certified do."""
    if policy and policy.misfits(head):
        log.warning("The run's policy was for other scores, so nothing is accepted now. Calibrate again.")
        return None
    return policy


def store_head_and_policy(folder: RunFolder, head: Head | None, policy: Policy | None) -> None:
    """In an order that never leaves a policy beside scores that it did not certify, wherever a kill falls."""
    earlier = stored_policy(folder)
    if earlier and (policy is None or earlier.misfits(head)):
        folder.policy_file.unlink()
    if head:
        head.save(folder.head_file)
    else:
        folder.head_file.unlink(missing_ok=True)
    if policy:
        policy.save(folder.policy_file)


def store_labels(folder: RunFolder, labels: pa.Table) -> None:
    if len(labels):
        write_parquet(labels, folder.labels_file)
    else:
        folder.labels_file.unlink(missing_ok=True)
