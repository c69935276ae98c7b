"""Measures a function or a command in a process of its own."""

import logging
import multiprocessing
import re
import subprocess
import sys
import tempfile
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
    return Measured(result, seconds, peak_mib("self"))


def command(*arguments) -> Measured:
    """`eojev` as a user starts it."""
    return process(sys.executable, "-m", "eojev", *arguments)


def process(*arguments) -> Measured:
    """Its result is what it prints."""
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        running = subprocess.Popen(list(map(str, arguments)), stdout=printed, stderr=subprocess.STDOUT)
        peak = 0.0
        while running.poll() is None:
            peak = max(peak, peak_mib(running.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        printed.seek(0)
        if running.returncode:
            raise RuntimeError(f"{running.args} failed:\n{printed.read()}")
        return Measured(printed.read(), seconds, peak)


def peak_mib(process: int | str) -> float:
    """Not `ru_maxrss`, which a new process inherits from its parent. It is 0 for one that has just ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0
