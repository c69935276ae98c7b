"""`eojev.run`"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from d3_runtime import DecisionModel
from eojev import models
from eojev.errors import InputError, RunError
from eojev.export.backdrop import save_backdrops
from eojev.imagery.recipes import report
from eojev.imagery.storage import is_remote
from eojev.jobs.folder import RunFolder
from eojev.jobs.manifest import Manifest, ModelIdentity
from eojev.predict import Batch, predict
from eojev.progress import progress
from eojev.results import Results
from eojev.sources import Source, SourceSpec, open_source
from eojev.task import Task, TaskLike

log = logging.getLogger(__name__)

SECONDS_PER_PART = 15
ROWS_PER_PART = 4_096
FAILURES_IN_A_ROW = 32  # of a remote source, before it counts as gone

ModelLike = DecisionModel | str | os.PathLike[str] | Callable[[], DecisionModel]


def run(
    source: Any,
    task: TaskLike | None = None,
    *,
    out: str | os.PathLike[str],
    model: ModelLike = models.DEFAULT_MODEL,
    **options: Any,
) -> Results:
    """Answer a task's questions for every chip of `source`, in the folder `out`. Called again, it resumes.

    `source` is a path, pattern or URL, a list of them, or a dict of views of one ground. `model` is a loaded model
    or its name. `options` are those of `eojev run`: tile, stride, features, margin, aoi, min_valid, max_cloud,
    sensor, bands, scale, offset and range.
    """
    chips = open_source(SourceSpec.parse(source, **options), Task() if task is None else Task.load(task))
    if not chips.questions:
        raise InputError("a run needs a task (-t), unless its source is rows with their own questions")
    report(chips.renderings)
    folder, manifest = RunFolder(Path(out).expanduser()), Manifest.of(chips)
    with folder.locked():
        folder.refuse_changes(manifest)  # once before the model takes its time to load, and once with it
        loaded = model if isinstance(model, DecisionModel) else model() if callable(model) else models.load(model)
        manifest.model = ModelIdentity.of(loaded)
        folder.refuse_changes(manifest)
        todo = folder.unfinished(len(chips))
        folder.write_manifest(manifest)
        folder.track_files(chips, todo)
        if chips.attributes:
            folder.write_attributes(chips.attributes)
        if len(todo) < len(chips):
            log.info("Resuming: %d of %d chips are done.", len(chips) - len(todo), len(chips))
        with contextlib.closing(predict(loaded, chips, todo)) as batches:
            _store(batches, folder, chips, len(chips) - len(todo))
        table = folder.assemble(manifest)
        save_backdrops(folder, chips, table)
        results = Results(folder, manifest, table)
        results.save()
    return results


def _store(batches: Iterable[Batch], folder: RunFolder, source: Source, done: int) -> None:
    waiting: list[Batch] = []
    saved_at, rows, failures = time.monotonic(), 0, 0
    remote = any(map(is_remote, source.spec.locations))

    def save() -> None:
        if waiting:
            features = pa.concat_tables([batch.features for batch in waiting], promote_options="default")
            folder.add_part(pa.concat_tables(batch.rows for batch in waiting), features)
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
                if remote and failures >= FAILURES_IN_A_ROW:
                    raise RunError(
                        f"stopped after {failures} chips in a row failed ({batch.failures[-1]}). "
                        "The finished ones are kept: run the same command again, with a new URL if it has expired"
                    )
    finally:
        save()  # also on Ctrl-C
