"""`eojev.run`"""

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from d3_runtime import DecisionModel
from eojev.errors import InputError, RunError
from eojev.export.backdrop import save_backdrops
from eojev.heads.head import Head, HeadLike
from eojev.imagery.recipes import report
from eojev.jobs import applied
from eojev.jobs.folder import RunFolder
from eojev.jobs.job import Job, Workforce
from eojev.jobs.manifest import Manifest
from eojev.jobs.plan import Plan
from eojev.models import DEFAULT_MODEL, ModelLike, is_server, loader_of
from eojev.predict import Batch
from eojev.progress import progress
from eojev.results import Results
from eojev.sources import Source, SourceSpec, open_source
from eojev.task import Task, TaskLike
from eojev.trust.policy import Policy, PolicyLike

log = logging.getLogger(__name__)

SECONDS_PER_PART = 15
ROWS_PER_PART = 4_096
FAILURES_IN_A_ROW = 32  # of a remote source, before it counts as gone


def run(
    source: Any,
    task: TaskLike | None = None,
    *,
    out: str | os.PathLike[str],
    model: ModelLike = DEFAULT_MODEL,
    device: Any = None,
    dtype: Any = None,
    quantize: str | None = None,
    head: HeadLike | None = None,
    policy: PolicyLike | None = None,
    escalate: bool | ModelLike = False,
    fast: bool = False,
    band_statistics: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Results:
    """Answer a task's questions for every chip of `source`, in the folder `out`. Called again, it resumes.

    `source` is a path, pattern or URL, a list of them, or a dict of views of one ground. `model` is a loaded model
    or its name. The other arguments are the options of `eojev run`, and so are `options`: tile, stride, features,
    margin, aoi, min_valid, max_cloud, sensor, bands, scale, offset and range.

    With no `dtype`, the arithmetic is the one that the resumed run, or else the policy, or else the head has recorded.
    """
    head, policy = Head.load(head) if head else None, Policy.load(policy) if policy else None
    if escalate and not (head and policy):
        raise InputError("--escalate needs --head and --policy: the policy says which of the head's answers stand")
    if workers is not None and (scheduler or workers < 1):
        raise InputError("give either --workers, from 1 up, or --scheduler")
    if (workers or scheduler) and (isinstance(model, DecisionModel) or isinstance(escalate, DecisionModel)):
        raise InputError("each worker loads the model itself, so give its name or folder, not a loaded model")
    chips = open_source(SourceSpec.parse(source, **options), Task() if task is None else Task.load(task))
    if not chips.questions:
        raise InputError("a run needs a task (-t), unless its source is rows with their own questions")
    report(chips.renderings)
    folder, load_model = RunFolder(Path(out).expanduser()), loader_of(model, device, dtype, quantize)
    load_second = load_model if escalate is True else None
    if not isinstance(escalate, bool):
        is_local_name = isinstance(escalate, str | os.PathLike) and not is_server(escalate)
        load_second = loader_of(escalate, *([device, dtype, quantize] if is_local_name else []))
    with folder.locked(), contextlib.ExitStack() as stack:
        earlier = Manifest.read(folder.path) if (folder.path / "manifest.json").exists() else None
        plan = _plan(chips, earlier, head, fast, band_statistics)
        job = _following_records(Job(chips.spec, chips.task, plan, load_model, head, policy, load_second), earlier)
        head = head or (Head.load(folder.applied("head")) if folder.applied("head").exists() else None)
        # Once before the model takes its time to load, and once with it.
        _check(folder, expected := Manifest.of(chips, plan), head, policy)
        workforce = _workforce(job, chips, folder, workers, scheduler, stack)
        _check(folder, manifest := workforce.manifest, head, policy)
        if differences := list(expected.source_differences(manifest)):
            raise RunError(f"the workers do not see the same source as this process: {differences[0]}")
        remaining = folder.unfinished(len(chips))
        if earlier and len(remaining) < len(chips):
            # The finished chips are as it says. If it says nothing of their arithmetic, this run cannot.
            manifest = manifest.with_arithmetic_of(earlier)
        folder.write_manifest(manifest)
        folder.track_files(chips, remaining)
        folder.results_file.unlink(missing_ok=True)
        applied.store(folder, head, policy)
        if chips.attributes:
            folder.write_attributes(chips.attributes)
        if len(remaining) < len(chips):
            log.info("Resuming: %d of %d chips are done.", len(chips) - len(remaining), len(chips))
        with contextlib.closing(workforce.batches(remaining)) as batches:
            _store(batches, folder, chips, len(chips) - len(remaining))
        stack.close()
        results = applied.rebuild(folder, manifest)
        save_backdrops(folder, chips, results.table)
        results.save()
    return results


def _plan(source: Source, earlier: Manifest | None, head: Head | None, fast: bool, band_statistics: bool) -> Plan:
    """With a head, only what it needs. A run that already computes more goes on doing so."""
    features = [*(head.features if head else source.band_names if band_statistics else ()), *["fast"] * fast]
    unanswered = [name for name in source.questions if not (fast or (head and name in head.questions))]
    plan = Plan.of(source.questions, unanswered, features)
    return earlier.plan if earlier and earlier.plan.covers(plan) else plan


def _following_records(job: Job, earlier: Manifest | None) -> Job:
    if earlier:
        return job.following(earlier.model, earlier.escalation, "run so far")
    if job.policy:
        return job.following(job.policy.binding.model, None, "policy")
    if job.head:
        return job.following(job.head.description.binding.model, None, "head")
    return job


def _check(folder: RunFolder, manifest: Manifest, head: Head | None, policy: Policy | None) -> None:
    folder.refuse_changes(manifest)
    applied.check_fit(manifest, head, policy)


def _workforce(
    job: Job, source: Source, folder: RunFolder, workers: int | None, scheduler: str | None, stack: contextlib.ExitStack
) -> Workforce:
    if not (workers or scheduler):
        return job.start(source)
    from eojev.jobs.cluster import cluster_for

    return stack.enter_context(cluster_for(job, folder.path, workers, scheduler))


def _store(batches: Iterable[Batch], folder: RunFolder, source: Source, done: int) -> None:
    waiting: list[Batch] = []
    saved_at, rows, failures = time.monotonic(), 0, 0

    def save() -> None:
        if waiting:
            part = Batch.joined(waiting)
            folder.add_part(part.rows, part.features)
            waiting.clear()

    try:
        with progress(None, "Chips", total=len(source), initial=done, unit="chip") as bar:
            for batch in batches:
                waiting.append(batch)
                rows += len(batch.rows)
                bar.update(len(batch.failures))
                if rows >= ROWS_PER_PART or time.monotonic() - saved_at > SECONDS_PER_PART:
                    save()
                    saved_at, rows = time.monotonic(), 0
                for failure in batch.failures:
                    failures = failures + 1 if failure else 0
                if source.spec.is_remote and failures >= FAILURES_IN_A_ROW:
                    raise RunError(
                        f"stopped after {failures} chips in a row failed ({batch.failures[-1]}). "
                        "The finished ones are kept: run the same command again, with a new URL if it has expired"
                    )
    finally:
        save()  # also on Ctrl-C
