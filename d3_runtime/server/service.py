"""The way of one request: receive, admit, unpack, find room, decode, answer."""

import contextlib
import functools
import time
from typing import Any, NamedTuple

import fastapi
from starlette.datastructures import Headers

from d3_runtime.protocol.allocator import release_freed_memory
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.server import bodies, wire
from d3_runtime.server.admission import SMALL_BODY_BYTES, Admission, Place
from d3_runtime.server.client import Client, Threads, result_of
from d3_runtime.server.metrics import Metrics
from d3_runtime.server.pixels import PixelBudget
from d3_runtime.server.preparing import MOST_REQUEST_PIXELS, Prepare, Prepared, Undecoded
from d3_runtime.server.receiving import Receiver
from d3_runtime.server.worker import Worker

SMALL_REQUEST_PIXELS = 1024 * 1024
RELEASE_MEMORY_FROM_PIXELS = 8_000_000  # Below this, paging the memory in again costs more than it is worth.
DECODING_THREADS = 2


class Lane:
    """Small and large requests each have one, so that neither kind waits for the other to be decoded."""

    def __init__(self, name: str, unpacking_threads: int) -> None:
        self.unpackers = Threads(unpacking_threads, f"unpack-{name}")
        self.decoders = Threads(DECODING_THREADS, f"decode-{name}")
        self.pixels = PixelBudget(MOST_REQUEST_PIXELS)

    def close(self) -> None:
        self.unpackers.close()
        self.decoders.close()


class Unpacked(NamedTuple):
    request: Undecoded
    size: int  # in bytes of memory


class LargerThanItLooked(Exception):
    """A small body decompresses to a large one."""


class Service:
    """All of it but unpacking, decoding and the model runs on the event loop."""

    def __init__(self, model: DecisionModel, prepare: Prepare, queue_size: int, metrics: Metrics) -> None:
        self._model = model
        self._prepare = prepare
        self._metrics = metrics
        self._receiver = Receiver()
        self._admission = Admission(queue_size)
        self._small = Lane("small", unpacking_threads=2)
        self._large = Lane("large", unpacking_threads=1)  # Parsing a body takes several times its size.
        self._worker = Worker(model, metrics.batches.observe)
        metrics.queued.set_function(lambda: len(self._admission.places))
        metrics.arriving_bytes.set_function(lambda: self._receiver.held_bytes)
        metrics.pixels.set_function(lambda: self._small.pixels.held + self._large.pixels.held)

    def close(self) -> None:
        self._worker.stop()
        self._small.close()
        self._large.close()

    async def system_one(self, http: fastapi.Request) -> Any:
        start = time.monotonic()
        self._admission.check_room()  # This spares the client an upload that would only be refused.
        client = Client(http)
        body = await self._receiver.body_of(http)
        with self._admission.place() as place:
            self._admission.hold(place, len(body))
            answering = self._answer(client, place, body, http.headers)
            del body  # so that it is freed as soon as it is unpacked
            reply = await client.until_it_leaves(answering)
        self._metrics.seconds.observe(time.monotonic() - start)
        return reply

    async def _answer(self, client: Client, place: Place, body: bytes, headers: Headers) -> Any:
        undecoded, size = await self._unpack_in_its_lane(client, body, headers)
        del body
        self._admission.hold(place, size)
        lane = self._small if undecoded.pixels <= SMALL_REQUEST_PIXELS else self._large
        async with lane.pixels.room_for(undecoded.pixels):
            request, complete = await lane.decoders.run(client, functools.partial(_decode, undecoded))
            response = await result_of(self._worker.submit(request, client.is_waiting))
        self._metrics.questions.inc(len(request.own_questions))
        return complete(response)

    async def _unpack_in_its_lane(self, client: Client, body: bytes, headers: Headers) -> Unpacked:
        if len(body) <= SMALL_BODY_BYTES:
            with contextlib.suppress(LargerThanItLooked):
                return await self._small.unpackers.run(client, functools.partial(self._unpack_small, body, headers))
        return await self._large.unpackers.run(client, functools.partial(self._unpack_large, body, headers))

    def _unpack_small(self, body: bytes, headers: Headers) -> Unpacked:
        plain = bodies.decompress(body, headers.get("content-encoding", ""), SMALL_BODY_BYTES)
        if len(plain) > SMALL_BODY_BYTES:
            raise LargerThanItLooked
        return self._read(plain, headers)

    def _unpack_large(self, body: bytes, headers: Headers) -> Unpacked:
        plain = bodies.decompress(body, headers.get("content-encoding", ""), bodies.MAX_BODY_BYTES)
        bodies.check_size(len(plain))
        return self._read(plain, headers)

    def _read(self, plain: bytes, headers: Headers) -> Unpacked:
        parts = bodies.split_parts(plain, headers)
        message = wire.read_request(parts, model_places_assets=bool(self._model.image_placements))
        return Unpacked(self._prepare(self._model, message.fields), message.size)


def _decode(undecoded: Undecoded) -> Prepared:
    try:
        return undecoded.decode()
    finally:
        if undecoded.pixels >= RELEASE_MEMORY_FROM_PIXELS:
            release_freed_memory()
