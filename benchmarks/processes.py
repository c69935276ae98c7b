"""Measures a function in a process of its own."""

import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    result: Any
    seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, peak {self.peak_mib:.0f} MiB"


def alone(function, *arguments) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, *arguments).result()


def _measured(function, *arguments) -> Measured:
    logging.disable(logging.WARNING)
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    # Not `ru_maxrss`, which a new process inherits from its parent.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return Measured(result, seconds, int(peak.split()[1]) / 1024)
