"""Room for decoded pixels, which requests get in the order that they ask."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class PixelBudget:
    def __init__(self, pixels: int) -> None:
        self._capacity = pixels
        self.held = 0
        # Only the first in line waits for room. If others could pass it, a large request might never fit.
        self._first_in_line = asyncio.Lock()
        self._freed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def room_for(self, pixels: int) -> AsyncIterator[None]:
        """What is larger than the budget goes alone."""
        async with self._first_in_line:
            while self.held and self.held + pixels > self._capacity:
                self._freed.clear()
                await self._freed.wait()
            self.held += pixels
        try:
            yield
        finally:
            self.held -= pixels
            self._freed.set()
