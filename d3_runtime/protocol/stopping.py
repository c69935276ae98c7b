"""Ends work that nobody waits for any more."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

# Any thread may call it, so it is quick. Once it has said no, it never says yes again.
IsWanted = Callable[[], bool]


def always() -> bool:
    return True


_is_wanted: ContextVar[IsWanted] = ContextVar("is_wanted", default=always)


class _Stopped(BaseException):
    """Not an Exception, so that no handler on its way takes it for a failure."""


def while_wanted(is_wanted: IsWanted, work: Callable[[], Result]) -> Result | None:
    """The result of `work`, or None if it was unwanted at its start or at one of its calls of `stop_if_unwanted`."""
    token = _is_wanted.set(is_wanted)
    try:
        stop_if_unwanted()
        return work()
    except _Stopped:
        return None
    finally:
        _is_wanted.reset(token)


def stop_if_unwanted() -> None:
    """Marks a place where long work can safely end. It does nothing unless the work is for a client that has gone."""
    is_wanted = _is_wanted.get()
    if not is_wanted():
        raise _Stopped
