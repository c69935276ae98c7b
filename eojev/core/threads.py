"""How many threads share work that is done outside the interpreter, by GDAL, NumPy or Arrow."""

import os

MOST_THREADS = 8


def local_threads() -> int:
    return min(MOST_THREADS, os.cpu_count() or 1)
