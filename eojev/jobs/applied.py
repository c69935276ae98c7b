"""A run's results are its parts with a head, labels and a policy laid over them. Any of the three can change later."""

import logging
from collections.abc import Collection
from pathlib import Path

import pyarrow.parquet as pq

from eojev.errors import InputError
from eojev.heads.head import Head, HeadLike
from eojev.jobs.features import feature_blocks, feature_sizes
from eojev.jobs.folder import RunFolder
from eojev.jobs.manifest import Manifest
from eojev.labels import LabelsLike, merge_labels, read_labels, stored_labels, with_labels
from eojev.results import Results, RunLike, open_run
from eojev.table import write_parquet
from eojev.trust.policy import Policy, PolicyLike

log = logging.getLogger(__name__)


def apply(
    run: RunLike,
    *,
    head: HeadLike | None = None,
    policy: PolicyLike | None = None,
    labels: LabelsLike | None = None,
    relabel: bool = False,
    remove: Collection[str] = (),
) -> Results:
    """Update a run without the model, and return its new results. The model's own answers stay in its parts.

    A label that contradicts an earlier one is an error, unless `relabel` is set. `remove` takes any of "head",
    "policy" and "labels" off the run.
    """
    folder = run.folder if isinstance(run, Results) else RunFolder(Path(run).expanduser())
    manifest = Manifest.read(folder.path)  # before the lock, which would make a folder for a mistyped name
    with folder.locked():
        results = open_run(folder.path)
        if manifest.escalation and (head or policy or set(remove) - {"labels"}):
            raise InputError("the head and policy of a cascade decided who answered; start another run to change them")
        if unknown := set(remove) - {"head", "policy", "labels"}:
            raise InputError(f"only a head, a policy or labels can be removed, not {unknown.pop()!r}")
        new_head = Head.load(head) if head else None if "head" in remove else results.head
        new_policy = Policy.load(policy) if policy else None
        check_fit(manifest, new_head, new_policy)
        if head and new_head:
            new_head.check_features(feature_sizes(folder.feature_files()))
        new_labels = None
        if labels is not None:
            if "labels" in remove:
                raise InputError("remove the labels first, and apply new ones in a second step")
            given = read_labels(labels, results)
            merge_labels([stored_labels(results.table), given], results, later_wins=relabel)
            kept = [pq.read_table(folder.applied("labels"))] if folder.applied("labels").exists() else []
            new_labels = merge_labels([*kept, given], results, later_wins=True)
        # Without its table a run is rebuilt when opened, so a crash from here on leaves nothing inconsistent.
        folder.results_file.unlink(missing_ok=True)
        for name in remove:
            folder.applied(name).unlink(missing_ok=True)
        store(folder, new_head, new_policy)
        if new_labels is not None:
            write_parquet(new_labels, None, folder.applied("labels"))
        results = rebuild(folder, manifest)
        results.save()
    return results


def check_fit(manifest: Manifest, head: Head | None, policy: Policy | None) -> None:
    if head:
        head.check(manifest)
    if policy:
        policy.check_run(manifest, head)


def store(folder: RunFolder, head: Head | None, policy: Policy | None) -> None:
    """Make `head` the run's head, or none. An earlier policy stays only while the scores that it certified do."""
    if folder.applied("policy").exists() and not policy and Policy.load(folder.applied("policy")).misfits(head):
        folder.applied("policy").unlink()
        log.warning("The run's policy was for other scores, so nothing is accepted now. Calibrate again.")
    elif policy:
        folder.applied("policy").unlink(missing_ok=True)
    if head:
        head.save(folder.applied("head"))
    else:
        folder.applied("head").unlink(missing_ok=True)
    if policy:
        policy.save(folder.applied("policy"))


def rebuild(folder: RunFolder, manifest: Manifest, *, with_policy: bool = True) -> Results:
    results = Results(folder, manifest, folder.assemble(manifest))
    if not manifest.escalation:  # A cascade's parts are final.
        if head := results.head:
            results.table = head.answer(results.table, feature_blocks(folder.feature_files(), head.features))
        if with_policy and results.policy:
            results.table = results.policy.apply(results.table)
    if folder.applied("labels").exists():
        results.table = with_labels(results.table, pq.read_table(folder.applied("labels")))
    return results
