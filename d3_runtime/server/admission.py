"""The queue's limits: how many requests may be in progress, and how much memory their bodies may hold."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from d3_runtime.server.replies import busy

# A body up to this size needs only a place, so large bodies cannot use up its room.
SMALL_BODY_BYTES = 2**20
# A large body of any size is let in while the others hold less than this, so the largest has the same chance as any.
LARGE_BODIES_BYTES = 192 * 2**20


@dataclass(eq=False)
class Place:
    large_bytes: int = 0


class Admission:
    def __init__(self, queue_size: int) -> None:
        self._queue_size = queue_size
        self._usual_seconds = 1.0
        self.places: set[Place] = set()

    def check_room(self) -> None:
        if len(self.places) >= self._queue_size:
            raise busy("the queue is full", self._retry_after())

    @contextlib.contextmanager
    def place(self) -> Iterator[Place]:
        self.check_room()
        place = Place()
        start = time.monotonic()
        self.places.add(place)
        try:
            yield place
        finally:
            self.places.remove(place)
        self._usual_seconds += (time.monotonic() - start - self._usual_seconds) / 10

    def hold(self, place: Place, size: int) -> None:
        """Note what a request's body takes from now on, or refuse the request."""
        if size <= SMALL_BODY_BYTES:
            place.large_bytes = 0
            return
        others = sum(each.large_bytes for each in self.places if each is not place)
        if size > place.large_bytes and others >= LARGE_BODIES_BYTES:
            raise busy("too many large bodies are waiting", self._retry_after())
        place.large_bytes = size

    def _retry_after(self) -> int:
        return math.ceil(self._usual_seconds / 2)
