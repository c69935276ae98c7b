"""The one prediction loop: chips are read ahead in threads while the model answers the batch before."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from d3_runtime import DecisionModel, RequestError, Response
from eojev.chip import Chip
from eojev.imagery.storage import is_remote
from eojev.jobs.features import feature_table
from eojev.sources import Source
from eojev.table import SCHEMA, rows_of

MOST_PIXELS_IN_A_BATCH = 16_000_000
CHIPS_PER_READ = 8  # Neighbours share the file's blocks, and each thread decodes its own.


@dataclass(frozen=True)
class Batch:
    """Finished chips, as the tables that a run stores."""

    rows: pa.Table
    features: pa.Table
    failures: list[str | None]  # for each chip, why it failed


def predict(model: DecisionModel, source: Source, indices: Iterable[int]) -> Generator[Batch]:
    size = max(1, model.batch_size // min(len(source.questions), len(source.outline(0).questions)))
    for chips in _batches(read_ahead(source, indices, ahead=2 * size), size):
        answered = list(_answer(model, chips))
        rows = [row for chip, answers in answered for row in rows_of(chip, answers, source.questions)]
        failures = [chip.message if chip.status == "error" else None for chip, _ in answered]
        yield Batch(pa.Table.from_pylist(rows, SCHEMA), feature_table([chip for chip, _ in answered]), failures)


def read_ahead(source: Source, indices: Iterable[int], ahead: int = 16) -> Iterator[Chip]:
    """The chips in order, with a bounded number being read or waiting."""
    threads = 8 if any(map(is_remote, source.spec.locations)) else min(8, os.cpu_count() or 1)
    remaining = iter(indices)
    reads: deque[Future[list[Chip]]] = deque()
    pool = ThreadPoolExecutor(threads, "eojev-read")
    try:
        depth = threads
        while True:
            while len(reads) < depth and (group := list(islice(remaining, CHIPS_PER_READ))):
                reads.append(pool.submit(list, map(source.read, map(int, group))))
            if not reads:
                return
            chips = reads.popleft().result()
            if pixels := sum(map(_pixels, chips)):
                depth = max(1, min(threads + ahead // CHIPS_PER_READ, 2 * MOST_PIXELS_IN_A_BATCH // pixels))
            yield from chips
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(chips: Iterable[Chip], size: int) -> Iterator[list[Chip]]:
    """Cut at multiples of `size`, so that a resumed run makes the same batches, and so the same rounding."""
    batch: list[Chip] = []
    pixels = 0
    for chip in chips:
        if batch and (chip.index // size != batch[0].index // size or pixels >= MOST_PIXELS_IN_A_BATCH):
            yield batch
            batch, pixels = [], 0
        batch.append(chip)
        pixels += _pixels(chip)
    if batch:
        yield batch


def _answer(model: DecisionModel, chips: Sequence[Chip]) -> Iterator[tuple[Chip, dict[str, Any]]]:
    ready = [chip for chip in chips if chip.status == "ok"]
    try:
        requests = [{"state": chip.state, "images": chip.images, "questions": chip.questions} for chip in ready]
        responses = iter(model.decide(requests) if requests else [])
    except RequestError as error:
        # One chip that the model refuses, say for its length, must not fail the others.
        if len(chips) == 1:
            yield replace(chips[0], status="error", message=str(error)), {}
        else:
            for chip in chips:
                yield from _answer(model, [chip])
        return
    for chip in chips:
        yield _with_response(chip, next(responses)) if chip.status == "ok" else (chip, {})


def _with_response(chip: Chip, response: Response) -> tuple[Chip, dict[str, Any]]:
    features = dict(chip.features)
    for question, named in response.features.items():
        features |= {f"hidden:{question}" if name == "hidden" else name: vector for name, vector in named.items()}
    return replace(chip, features=features), response["answers"]


def _pixels(chip: Chip) -> int:
    return sum(image.width * image.height for image in chip.images)
