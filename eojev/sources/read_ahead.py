"""Reads and renders chips in threads, ahead of whatever uses them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from eojev.sources.base import Source
from eojev.sources.chip import Chip

MOST_THREADS = 8
MOST_PIXELS_AHEAD = 32_000_000
CHIPS_PER_READ = 8  # Neighbours share the file's blocks, and each thread decodes its own.


def read_ahead(
    source: Source, indices: Iterable[int], ahead: int = 16, band_statistics: bool = False
) -> Iterator[Chip]:
    """The chips in order, with a bounded number being read or waiting."""
    groups = source.by_place(indices)
    if groups is None:
        yield from _in_threads(source, indices, ahead, band_statistics)
        return
    for given, by_place in groups:
        chips = {chip.index: chip for chip in _in_threads(source, by_place, ahead, band_statistics)}
        yield from (chips[index] for index in given)


def _in_threads(source: Source, indices: Iterable[int], ahead: int, band_statistics: bool) -> Iterator[Chip]:
    def read(group: list[int]) -> list[Chip]:
        return [source.read(int(index), band_statistics) for index in group]

    threads = MOST_THREADS if source.spec.is_remote else min(MOST_THREADS, os.cpu_count() or 1)
    remaining = iter(indices)
    reads: deque[Future[list[Chip]]] = deque()
    most_reads = threads
    pool = ThreadPoolExecutor(threads, "eojev-read")
    try:
        while True:
            while len(reads) < most_reads:
                group = list(islice(remaining, CHIPS_PER_READ))
                if not group:
                    break
                reads.append(pool.submit(read, group))
            if not reads:
                return
            chips = reads.popleft().result()
            if pixels := sum(chip.pixel_count for chip in chips):
                wanted = threads + ahead // CHIPS_PER_READ
                most_reads = max(1, min(wanted, MOST_PIXELS_AHEAD // pixels))
            yield from chips
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # A read from a server that has stalled cannot be stopped.
