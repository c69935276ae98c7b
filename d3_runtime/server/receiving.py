"""Bodies on their way in. They take no place in the queue, so they have limits of their own on time and memory."""

import asyncio

import fastapi

from d3_runtime.server.bodies import check_size
from d3_runtime.server.replies import Refusal, busy

SECONDS_OF_SILENCE = 10.0
SECONDS_FOR_A_BODY = 120.0
SLOWEST_BYTES_PER_SECOND = 500
MOST_ARRIVING_BYTES = 256 * 2**20


class Upload:
    """One body. Each byte buys it a little more time, but it cannot save up more than `SECONDS_OF_SILENCE`."""

    def __init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._latest_end = self._now() + SECONDS_FOR_A_BODY
        self._due = self._now() + SECONDS_OF_SILENCE
        self.timeout = asyncio.timeout_at(self._due)
        self.body = bytearray()
        self.is_dropped = False

    def add(self, chunk: bytes) -> None:
        self.body += chunk
        earned = len(chunk) / SLOWEST_BYTES_PER_SECOND
        self._due = min(self._due + earned, self._now() + SECONDS_OF_SILENCE)
        self.timeout.reschedule(min(self._due, self._latest_end))

    def burden(self) -> float:
        """Grows with the memory that it holds, and with how far it has fallen behind."""
        seconds_behind = self._now() + SECONDS_OF_SILENCE - self._due
        return len(self.body) * (1 + seconds_behind)

    def drop(self) -> None:
        self.is_dropped = True
        self.body.clear()
        if not self.timeout.expired():
            self.timeout.reschedule(self._now())


class Receiver:
    """When memory is short it drops an upload. If it made them wait, those that have stalled would block the rest."""

    def __init__(self) -> None:
        self._uploads: set[Upload] = set()
        self.held_bytes = 0

    async def body_of(self, http: fastapi.Request) -> bytes:
        check_size(int(http.headers.get("content-length", 0)))
        upload = Upload()
        self._uploads.add(upload)
        try:
            async with upload.timeout:
                await self._receive(http, upload)
        except TimeoutError:
            if not upload.is_dropped:
                raise Refusal(408, "timeout_error", "the body came too slowly", {"Connection": "close"}) from None
        finally:
            self._uploads.remove(upload)
            self.held_bytes -= len(upload.body)
        if upload.is_dropped:
            raise busy("too many large bodies are arriving")
        return bytes(upload.body)

    async def _receive(self, http: fastapi.Request, upload: Upload) -> None:
        async for chunk in http.stream():
            if upload.is_dropped:
                return
            check_size(len(upload.body) + len(chunk))
            upload.add(chunk)
            self.held_bytes += len(chunk)
            while self.held_bytes > MOST_ARRIVING_BYTES:
                heaviest = max(self._uploads, key=Upload.burden)
                self.held_bytes -= len(heaviest.body)
                heaviest.drop()
