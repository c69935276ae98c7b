"""Cuts work into forward passes under a token budget, and shrinks the budget when memory runs out."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.errors import RequestError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


class TokenBudget:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(
        self, items: Sequence[Item], sizes: Sequence[int], forward: Callable[[Sequence[Item]], Sequence[Result]]
    ) -> list[Result]:
        """Call `forward` on consecutive batches of `items`. One larger than the budget goes alone."""
        results: list[Result] = []
        while (start := len(results)) < len(items):
            stop = next(chunks_under(self.tokens, range(start, len(items)), sizes.__getitem__))[-1] + 1
            tokens = sum(sizes[start:stop])
            try:
                results += forward(items[start:stop])
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Out here the exception is gone, and with it the tensors that its traceback kept alive.
            torch.cuda.empty_cache()
            if stop - start == 1:
                raise RequestError(f"out of memory on one prompt of {tokens:,} tokens; use fewer or smaller images")
            self.tokens = tokens // 2
            log.warning("Out of memory at %d tokens a pass; going on with %d.", tokens, self.tokens)
        return results


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator and Triton raise plain RuntimeErrors.
    reported = any(words in str(error) for words in ("can't allocate memory", "out of memory"))
    return reported or isinstance(error, torch.OutOfMemoryError | MemoryError)
