"""Reads and renders chips in threads, ahead of whatever uses them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from d3_runtime import keep_freed_memory
from eojev.core.threads import MOST_THREADS, local_threads
from eojev.sources.base import Source
from eojev.sources.chip import Chip

MOST_PIXELS_AHEAD = 32_000_000


def read_ahead(
    source: Source, indices: Iterable[int], ahead: int = 16, band_statistics: bool = False
) -> Iterator[Chip]:
    """The chips in order, with a bounded number being read or waiting."""
    keep_freed_memory()
    groups = source.by_place(indices)
    if groups is None:
        yield from _in_threads(source, indices, ahead, band_statistics)
        return
    for given, by_place in groups:
        chips = {chip.index: chip for chip in _in_threads(source, by_place, ahead, band_statistics)}
        yield from (chips[index] for index in given)


def _in_threads(source: Source, indices: Iterable[int], ahead: int, band_statistics: bool) -> Iterator[Chip]:
    threads = MOST_THREADS if source.spec.is_remote else local_threads()
    groups = source.neighbours_among(map(int, indices))
    reads: deque[tuple[Future[list[Chip]], int]] = deque()  # each with its number of chips
    chip_pixels = 0  # not known until a chip has been read
    pool = ThreadPoolExecutor(threads, "eojev-read")
    try:
        while True:
            while _has_room([count for _, count in reads], threads, ahead, chip_pixels):
                group = next(groups, None)
                if group is None:
                    break
                reads.append((pool.submit(source.read_together, group, band_statistics), len(group)))
            if not reads:
                return
            oldest, _ = reads.popleft()
            chips = oldest.result()
            chip_pixels = max(chip.pixel_count for chip in chips) or chip_pixels
            yield from chips
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # A read from a server that has stalled cannot be stopped.


def _has_room(counts: list[int], threads: int, ahead: int, chip_pixels: int) -> bool:
    """For another read, beside those of `counts` chips each."""
    if not counts:
        return True
    if not chip_pixels:
        return len(counts) < threads
    if (sum(counts) + counts[-1]) * chip_pixels > MOST_PIXELS_AHEAD:
        return False
    return sum(counts[threads:]) < ahead
