"""`eojev.apply`"""

from collections.abc import Callable, Collection
from dataclasses import replace

import pyarrow as pa

from eojev.core.errors import InputError, RunError
from eojev.export.run_outputs import write_run_outputs
from eojev.labels.columns import LABELS, labels_in, merge_labels
from eojev.labels.reading import LabelsLike, read_labels
from eojev.overlays.copies import recover_labels, still_valid, store_head_and_policy, store_labels
from eojev.overlays.head import Head, HeadLike
from eojev.overlays.policy import Policy, PolicyLike
from eojev.overlays.view import overlay
from eojev.results.handle import Results
from eojev.results.opening import RunLike, folder_of, open_run
from eojev.store.folder import RunFolder

REMOVABLE = ("head", "policy", "labels")


def apply(
    run: RunLike,
    *,
    head: HeadLike | None = None,
    policy: PolicyLike | None = None,
    labels: LabelsLike | None = None,
    relabel: bool = False,
    remove: Collection[str] = (),
) -> Results:
    """Update a run's table and maps without the model, and return its new results. The model's own answers are kept.

    Args:
        run: Results, or a run's folder. It is the folder, as it is now, that is updated.
        head: Its answers replace the model's.
        policy: Marks the answers that it accepts.
        labels: A file, `"QUESTION=FILE"`, a data frame, a dict by id, or a list of those. They join the run's own.
        relabel: Let a label replace a different earlier one, which is otherwise an error.
        remove: Any of `"head"`, `"policy"` and `"labels"`, to take off the run.
    """
    for name in remove:
        if name not in REMOVABLE:
            raise InputError(f"only a head, a policy or labels can be removed, not {name!r}")
    if labels is not None and "labels" in remove:
        raise InputError("remove the labels first, and apply new ones in a second step")
    manifest = folder_of(run).read_manifest()
    if manifest.has_fixed_overlays and (head or policy or "head" in remove or "policy" in remove):
        raise InputError("the head and policy of a cascade decided who answered; start another run to change them")

    def changed(before: Results) -> Results:
        new_head = _new_head(before, head, remove)
        new_policy = _new_policy(before, policy, remove, new_head)
        return overlay(before, new_head, new_policy, _new_labels(before, labels, remove, relabel))

    return update(run, changed)


def update(run: RunLike, changed: Callable[[Results], Results]) -> Results:
    """Gives a run's folder the overlays that `changed` puts in place of those that it has now."""
    folder = folder_of(run)
    manifest = folder.read_manifest()  # before the lock, which would make a folder for a mistyped name
    with folder.locked():
        recover_labels(folder, manifest)
        before = open_run(folder.path)
        if isinstance(run, Results):
            before = replace(before, inputs=run.inputs, scratch=run.scratch)
        after = changed(before)
        _refuse_lost_parts(folder, before, after)
        # Without its table a run is rebuilt when opened, so a crash from here on leaves nothing inconsistent.
        folder.results_file.unlink(missing_ok=True)
        folder.write_manifest(after.manifest)  # Its version stands for all that the folder holds.
        store_head_and_policy(folder, after.head, after.policy)
        store_labels(folder, after.labels)
        write_run_outputs(after)
    return after


def _refuse_lost_parts(folder: RunFolder, before: Results, after: Results) -> None:
    """The table and the maps would be written again without their chips."""
    files = folder.part_files
    missing = files.missing()
    last_present = files.rows_file(max(files.numbers(), default=0))
    # The last rows are also missing after a kill between the two files of a part.
    has_a_gap = any(path < last_present for path in missing)
    if after.chips_done < before.chips_done or (has_a_gap and after.chips_done < after.manifest.chips):
        lost = ", ".join(map(str, missing)) or f"a file of {folder.parts_folder}"
        raise RunError(f"{lost} is missing; the same `eojev run` computes its chips again")
    if set(before.table.column_names) - set(after.table.column_names):
        raise RunError(f"{folder.attributes_file} is missing; the same `eojev run` writes it again")


def _new_head(before: Results, given: HeadLike | None, remove: Collection[str]) -> Head | None:
    if not given:
        return None if "head" in remove else before.head
    head = Head.load(given)
    head.check_run(before.manifest)
    head.say_what_is_trusted(before.manifest)
    head.check_features(before.parts.features)
    return head


def _new_policy(before: Results, given: PolicyLike | None, remove: Collection[str], head: Head | None) -> Policy | None:
    if not given:
        return None if "policy" in remove else still_valid(before.policy, head)
    policy = Policy.load(given)
    policy.check_run(before.manifest, head)
    return policy


def _new_labels(before: Results, given: LabelsLike | None, remove: Collection[str], relabel: bool) -> pa.Table:
    if given is None:
        return LABELS.empty_table() if "labels" in remove else before.labels
    labels = read_labels(given, before)
    if not relabel:
        merge_labels([labels_in(before.table), labels], before)  # raises if one contradicts another
    return merge_labels([before.labels, labels], before, later_wins=True)
