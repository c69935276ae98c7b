"""Whether freed memory is kept for the next array, or goes back to the system."""

import ctypes
import sys

import numpy as np

LARGEST_BLOCK_KEPT = 31 * 2**20

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def keep_freed_memory() -> None:
    """glibc hands freed memory back unless it has seen a larger block freed, and each new array is then paged in anew.

    That takes a sixth of a small encoder's time, and a third of reading a chip. Freeing the largest block that glibc
    learns from stops it.
    """
    np.empty(LARGEST_BLOCK_KEPT, np.uint8)


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each reading thread would keep its images' worth."""
    if _malloc_trim:
        _malloc_trim(0)
