"""Lets urgent work run in the middle of slow work, in the same thread.

A second thread would share the interpreter with the slow work, and both would set the process's thread pools.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

UrgentWork = Callable[[], None]

_most_urgent_first: ContextVar[tuple[UrgentWork, ...]] = ContextVar("urgent_work", default=())


def giving_way_to(urgent_work: UrgentWork) -> contextlib.AbstractContextManager[None]:
    """And to all that the caller gives way to. Urgent work may raise, to end the slow work."""
    return _giving_way_only_to((*_most_urgent_first.get(), urgent_work))


def give_way() -> None:
    """Slow work calls this between its steps."""
    all_work = _most_urgent_first.get()
    for rank, urgent_work in enumerate(all_work):
        with _giving_way_only_to(all_work[:rank]):
            urgent_work()


@contextlib.contextmanager
def _giving_way_only_to(all_work: tuple[UrgentWork, ...]) -> Iterator[None]:
    token = _most_urgent_first.set(all_work)
    try:
        yield
    finally:
        _most_urgent_first.reset(token)
