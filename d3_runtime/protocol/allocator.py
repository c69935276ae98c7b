"""Gives freed memory back to the system."""

import ctypes
import sys

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each reading thread would keep its images' worth."""
    if _malloc_trim:
        _malloc_trim(0)
