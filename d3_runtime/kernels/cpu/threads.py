"""Keeps a busy neighbour from slowing a pass by more than the share of the cores that it takes."""

import contextlib
import os
import threading
from collections.abc import Iterator

import torch

PARALLEL_ELEMENTS = 2**17  # enough for torch to start its team of threads


@contextlib.contextmanager
def sleeping_waits() -> Iterator[None]:
    """Inside, a thread that has finished its share of an operation sleeps instead of spinning.

    With a thread on every core, a spinning one holds the core that the last, displaced one needs. GNU OpenMP reads its
    wait policy only when torch is imported, which may be long before we are. But it also stops spinning while it has
    more threads than there are cores, so a second, idle team switches that off for just as long as it lives.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    if not 1 < cores <= torch.get_num_threads():
        yield
        return
    done = threading.Event()
    leader = threading.Thread(target=_keep_idle_team, args=(done,), name="idle team", daemon=True)
    leader.start()
    try:
        yield
    finally:
        done.set()
        leader.join()


def _keep_idle_team(done: threading.Event) -> None:
    torch.ones(PARALLEL_ELEMENTS)
    done.wait()
