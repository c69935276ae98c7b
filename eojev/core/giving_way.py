"""Lets urgent work run in the middle of slow work, in the same thread.

A second thread would share the interpreter with the slow work, and both would set the process's thread pools.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_urgent_work: ContextVar[Callable[[], None] | None] = ContextVar("urgent_work", default=None)


@contextlib.contextmanager
def giving_way_to(urgent_work: Callable[[], None] | None) -> Iterator[None]:
    token = _urgent_work.set(urgent_work)
    try:
        yield
    finally:
        _urgent_work.reset(token)


def give_way() -> None:
    """Slow work calls this between its steps."""
    if urgent_work := _urgent_work.get():
        with giving_way_to(None):
            urgent_work()
