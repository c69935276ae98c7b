"""The client of one request, and work in other threads that ends when it leaves."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import fastapi
from starlette.requests import ClientDisconnect

from d3_runtime.protocol.stopping import while_wanted

Result = TypeVar("Result")


class Client:
    def __init__(self, http: fastapi.Request) -> None:
        self._http = http
        self._has_left = False

    def is_waiting(self) -> bool:
        return not self._has_left

    async def until_it_leaves(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Cancels `work` and raises `ClientDisconnect` if the client hangs up. Its body must have been read."""
        try:
            async with asyncio.timeout(None) as patience:
                watching = asyncio.create_task(self._watch(patience))
                try:
                    return await work
                finally:
                    watching.cancel()
        except TimeoutError:
            if self._has_left:
                raise ClientDisconnect from None
            raise

    async def _watch(self, patience: asyncio.Timeout) -> None:
        # Once the body is in, the only message left to receive is that the client has gone.
        await self._http.receive()
        self._has_left = True
        patience.reschedule(0)


class Threads:
    def __init__(self, count: int, name: str) -> None:
        self._executor = ThreadPoolExecutor(count, name)
        # Work waits here, since the executor's own queue would keep the body of a request that has been cancelled.
        self._free = asyncio.Semaphore(count)

    async def run(self, client: Client, work: Callable[[], Result]) -> Result:
        async with self._free:
            return await result_of(self._executor.submit(while_wanted, client.is_waiting, work))

    def close(self) -> None:
        self._executor.shutdown()


async def result_of(future: Future[Result | None]) -> Result:
    """A result of None means that the work stopped for a client that left.

    When cancelled, it waits for work that has started to stop. Until then that work's memory is not free for others.
    """
    try:
        result = await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        if not future.cancel():
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(future)
        raise
    if result is None:
        raise ClientDisconnect
    return result
