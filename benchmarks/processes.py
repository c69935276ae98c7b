"""Measures a function or a command in a process of its own."""

import logging
import multiprocessing
import re
import subprocess
import sys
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
    return Measured(result, seconds, _peak_mib("self"))


def command(*arguments) -> Measured:
    """`eojev` as a user starts it. Its result is what it prints."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "eojev", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, _peak_mib(process.pid))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Measured(process.stdout.read(), time.perf_counter() - start, peak)


def _peak_mib(process: int | str) -> float:
    """Not `ru_maxrss`, which a new process inherits from its parent. It is 0 for one that has just ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0
