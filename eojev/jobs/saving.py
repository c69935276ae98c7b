"""Gathers finished batches into a run's parts."""

import time
from collections.abc import Iterable

from eojev.asking.predict import Batch
from eojev.core.errors import RunError
from eojev.core.progress import progress
from eojev.sources.base import Source
from eojev.store.folder import RunFolder

SECONDS_PER_PART = 15
ROWS_PER_PART = 4_096
FAILURES_IN_A_ROW = 32  # of a remote source, before it counts as gone


class PartWriter:
    def __init__(self, folder: RunFolder, seconds: float) -> None:
        self._folder = folder
        self._seconds = seconds
        self._start_a_part()

    def add(self, batch: Batch) -> None:
        self._waiting.append(batch)
        self._waiting_rows += len(batch.rows)
        if self._waiting_rows >= ROWS_PER_PART or time.monotonic() - self._started_at > self._seconds:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            part = Batch.joined(self._waiting)
            self._folder.part_files.add(part.rows, part.features)
        self._start_a_part()

    def _start_a_part(self) -> None:
        self._waiting: list[Batch] = []
        self._waiting_rows = 0
        self._started_at = time.monotonic()


def save_batches(
    batches: Iterable[Batch],
    folder: RunFolder,
    source: Source,
    title: str,
    total: int,
    done: int = 0,
    seconds: float | None = None,
) -> None:
    """`seconds` is the longest that a batch waits for others to share its part."""
    writer = PartWriter(folder, seconds or SECONDS_PER_PART)
    is_remote = source.spec.is_remote
    failures_in_a_row = 0
    try:
        with progress(None, title, total=total, initial=done, unit="chip") as bar:
            for batch in batches:
                writer.add(batch)
                bar.update(len(batch))
                for failure in batch.failures:
                    failures_in_a_row = failures_in_a_row + 1 if failure else 0
                if is_remote and failures_in_a_row >= FAILURES_IN_A_ROW:
                    raise RunError(
                        f"stopped after {failures_in_a_row} chips in a row failed ({batch.failures[-1]}). "
                        "The finished ones are kept: run the same command again, with a new URL if it has expired"
                    )
    finally:
        writer.flush()  # also on Ctrl-C
