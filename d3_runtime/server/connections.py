"""Limits on connections that uvicorn does not have: it would wait for ever for a request's headers."""

import asyncio
import os
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_FOR_HEADERS = 10.0
SECONDS_TO_READ_A_REPLY = 30.0
MOST_CONNECTIONS = 1024
LONGEST_BACKLOG = 2048
USUAL_OPEN_FILES = 1024


def most_connections() -> int:
    return min(MOST_CONNECTIONS, _most_open_files() // 2)


def backlog() -> int:
    """asyncio accepts this many at a time, and a few times over before the first of them can make room."""
    return min(LONGEST_BACKLOG, _most_open_files() // 10)


def _most_open_files() -> int:
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else USUAL_OPEN_FILES


class GuardedConnection(H11Protocol):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._last_heard = self.loop.time()
        self._headers_timer: asyncio.TimerHandle | None = None
        self._reply_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._time_the_headers()
        self._make_room()

    def data_received(self, data: bytes) -> None:
        self._last_heard = self.loop.time()
        super().data_received(data)
        self._time_the_headers()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reply_timer = self.loop.call_later(SECONDS_TO_READ_A_REPLY, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._reply_timer)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._headers_timer)
        _cancel(self._reply_timer)

    def _time_the_headers(self) -> None:
        """Runs while no request is in progress, so it also ends the rest of a body that has been refused."""
        if self._has_a_request():
            _cancel(self._headers_timer)
            self._headers_timer = None
        elif self._headers_timer is None:
            self._headers_timer = self.loop.call_later(SECONDS_FOR_HEADERS, self.transport.abort)

    def _make_room(self) -> None:
        """Closes the connection that has been silent longest. Refusing the new one would let stalled ones block it."""
        limit = most_connections()
        if len(self.connections) <= limit:
            return
        others = [each for each in self.connections if isinstance(each, GuardedConnection) and each is not self]
        still_open = [each for each in others if not each.transport.is_closing()]
        silent = [each for each in still_open if not each._awaits_its_answer()]
        if len(still_open) >= limit and silent:
            min(silent, key=lambda each: each._last_heard).transport.abort()

    def _has_a_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _awaits_its_answer(self) -> bool:
        return self._has_a_request() and self.conn.their_state is not h11.SEND_BODY


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
