"""Takes a run's folder from whatever state it is in to finished."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from d3_runtime import ImageError, release_freed_memory
from eojev.asking.encoders import recorded_choice
from eojev.asking.loaders import following_overlays
from eojev.core.differences import indented
from eojev.core.errors import RunError
from eojev.export.run_outputs import write_run_outputs
from eojev.imagery.cube_axes import is_cube
from eojev.jobs.job import Executor, Job
from eojev.jobs.lost_features import LostFeatures
from eojev.jobs.outdated import outdated_chips, refuse_other_pixels
from eojev.jobs.saving import save_batches
from eojev.overlays.copies import recover_labels, still_valid, store_head_and_policy, stored_head, stored_policy
from eojev.overlays.view import check_fit
from eojev.results.handle import Results
from eojev.results.opening import read_results
from eojev.sources.base import Source
from eojev.store.backdrops import Backdrop, scenes_drawn
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.scratch import Scratch
from eojev.store.search_index import renew_search_index
from eojev.store.source_record import check_and_record

log = logging.getLogger(__name__)


def execute(
    job: Job, source: Source, place: RunFolder | Scratch, workers: int | None, scheduler: str | None
) -> Results:
    folder = RunFolder(place.path)
    scratch = place if isinstance(place, Scratch) else None
    with folder.locked():
        _compute(job, source, folder, workers, scheduler)
        release_freed_memory()
        results = replace(read_results(folder), inputs=job.spec.inputs, scratch=scratch)
        results = _with_backdrops(results, source, folder)
        write_run_outputs(results)
        renew_search_index(folder.search_file, results.parts.features, results.table)
    return results


def _compute(job: Job, source: Source, folder: RunFolder, workers: int | None, scheduler: str | None) -> None:
    """The models that it loads are gone again before the maps need memory."""
    earlier = folder.manifest_so_far()
    job = _following_records(job, earlier)
    # It is checked once before the model takes its time to load, and once with it.
    without_model = job.manifest(source)
    _check(job, without_model, earlier, folder, is_loaded=False)
    if job.head:
        job.head.say_what_is_trusted(without_model)
    with _executor(job, source, folder, workers, scheduler) as executor:
        _check(job, executor.manifest, earlier, folder, is_loaded=True)
        for difference in without_model.source_differences(executor.manifest):
            raise RunError(f"the workers do not see the same source as this process: {difference}")
        remaining = _prepare(job, source, executor.manifest, earlier, folder)
        lost = LostFeatures.of(folder, earlier) if earlier else None
        if lost:
            remaining = np.union1d(remaining, lost.chips)
        with contextlib.closing(executor.batches(remaining)) as computed:
            batches = lost.with_their_answers(computed) if lost else computed
            save_batches(batches, folder, source, "Chips", len(source), done=len(source) - len(remaining))
        if job.agree:
            from eojev.jobs.agreeing import Agreeing  # scikit-learn is slow to import.

            Agreeing(executor, source, folder).finish()
    if earlier and earlier.pads_with_black:
        folder.write_manifest(folder.read_manifest().model_copy(update={"edge_fill": executor.manifest.edge_fill}))


def _following_records(job: Job, earlier: Manifest | None) -> Job:
    """In the recorded arithmetic. A run that already computes more than the job needs goes on doing so."""
    if earlier:
        if earlier.plan.covers(job.plan):
            if earlier.encoder and not job.plan.fast:
                job = replace(job, load_encoder=recorded_choice(earlier.encoder))
            job = replace(job, plan=earlier.plan)
        return job.following(earlier.models, "run so far")
    return job.with_model(following_overlays(job.load_model, job.head, job.policy))


def _check(job: Job, manifest: Manifest, earlier: Manifest | None, folder: RunFolder, *, is_loaded: bool) -> None:
    if earlier:
        differences = [*earlier.differences(manifest), *earlier.cascade_differences(manifest, is_loaded=is_loaded)]
        if job.agree and not earlier.agreement and folder.head_file.exists():
            differences.append("it has a head, which would hide the answers of --agree (`eojev apply --remove head`)")
        if earlier.has_fixed_overlays and job.load_escalation:
            differences += _overlay_differences(job, folder)
        if differences:
            raise RunError(
                f"{folder.path} holds a different run:{indented(differences)}\n"
                "Use the earlier settings, or another folder."
            )
    check_fit(manifest, job.head or stored_head(folder), job.policy)


def _overlay_differences(job: Job, folder: RunFolder) -> Iterator[str]:
    """A cascade's head and policy decided who answered, so they must stay those that the run has copies of."""
    if not folder.part_files.numbers():
        return
    head = stored_head(folder)
    if not (head and job.head and head.fingerprint == job.head.fingerprint):
        yield "--escalate: its head has changed"
    if stored_policy(folder) != job.policy:
        yield "--escalate: its policy has changed"


def _executor(
    job: Job, source: Source, folder: RunFolder, workers: int | None, scheduler: str | None
) -> contextlib.AbstractContextManager[Executor]:
    if not (workers or scheduler):
        return contextlib.nullcontext(job.start(source))
    from eojev.jobs.cluster import cluster_for  # Dask is optional.

    return cluster_for(job, folder.path, workers, scheduler)


def _prepare(job: Job, source: Source, manifest: Manifest, earlier: Manifest | None, folder: RunFolder) -> np.ndarray:
    """Writes all that the folder holds before its next part, and returns the chips still to do."""
    lost = folder.part_files.missing()
    folder.part_files.set_aside_damaged()
    remaining = folder.unfinished(len(source))
    if earlier and earlier.agreement:
        manifest = manifest.model_copy(update={"agreement": earlier.agreement})
    if lost and len(remaining):
        log.warning("%s is missing, so its chips are computed again.", ", ".join(map(str, lost)))
    if earlier is None:
        folder.write_manifest(manifest)  # Without it, the folder is no run.
    elif any(map(is_cube, job.spec.objects)):
        refuse_other_pixels(source, folder, earlier)
    check_and_record(source, folder, remaining)
    if earlier and len(remaining) < len(source):
        # The finished chips are as it says. If it says nothing of their arithmetic, this run cannot.
        manifest = manifest.with_arithmetic_of(earlier).model_copy(update={"edge_fill": earlier.edge_fill})
        if earlier.pads_with_black:
            remaining = np.union1d(remaining, outdated_chips(source, folder, earlier))
    folder.write_manifest(manifest)
    recover_labels(folder, manifest)
    folder.results_file.unlink(missing_ok=True)
    head = job.head or stored_head(folder)
    store_head_and_policy(folder, head, job.policy or still_valid(stored_policy(folder), head))
    if done := len(source) - len(remaining):
        log.info("Resuming: %d of %d chips are done.", done, len(source))
    return remaining


def _with_backdrops(results: Results, source: Source, folder: RunFolder) -> Results:
    for scene in scenes_drawn(results.manifest):
        if scene not in results.backdrops:
            try:
                folder.write_backdrop(scene, Backdrop.of(source, scene, results.table))
            except ImageError as error:
                log.warning("The map has no imagery behind it: %s", error)
    return replace(results, backdrops=folder.read_backdrops())
