"""How a cell of the table is timed. Each gets a process of its own."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from benchmarks.processes import Measured, alone, process
from benchmarks.table.inputs import Inputs

HEADER = (
    "| Feature | Input | Interface | Seconds | Peak MiB | Peer or floor | Its seconds | Ours over its |\n"
    "|---|---|---|--:|--:|---|--:|--:|"
)
REPEAT_FOR_SECONDS = 1.0

# It prepares what is not to be timed, and returns the call that is. The first line of its docstring names it.
Case = Callable[[Inputs], Callable[[], object]]


class Rival(NamedTuple):
    name: str
    seconds: float


class Row(NamedTuple):
    input: str
    interface: str
    ours: Measured
    rival: Rival

    def text(self, feature: str) -> str:
        ours, rival = self.ours, self.rival
        cells = [feature, self.input, self.interface, f"{ours.seconds:.3g}", f"{ours.peak_mib:,.0f}"]
        cells += [rival.name, f"{rival.seconds:.3g}", f"{ours.seconds / rival.seconds:.2f}"]
        return f"| {' | '.join(cells)} |"


def warm(case: Case, inputs: Inputs) -> Measured:
    """As in a notebook that has done this before. A short call is repeated, and the median counts."""
    measured = alone(_median_seconds, case, inputs)
    return measured._replace(seconds=measured.result)


def warm_rival(case: Case, inputs: Inputs) -> Rival:
    return Rival(_name_of(case), warm(case, inputs).seconds)


def cold_rival(case: Case, inputs: Inputs) -> Rival:
    """As a script from its start to its end, to set beside a command."""
    script = (
        f"from pathlib import Path; from benchmarks.table.inputs import Inputs; from {case.__module__} import *\n"
        f"{case.__name__}(Inputs(Path({str(inputs.work)!r}), {inputs.is_large}))()"
    )
    return Rival(f"a script of {_name_of(case)}", process(sys.executable, "-c", script).seconds)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _median_seconds(case: Case, inputs: Inputs) -> float:
    case(replace(inputs, is_large=False))()
    times: list[float] = []
    while sum(times) < REPEAT_FOR_SECONDS and len(times) < 9:
        times.append(seconds_of(case(inputs)))
    return statistics.median(times)


def _name_of(case: Case) -> str:
    return str(case.__doc__).splitlines()[0]
