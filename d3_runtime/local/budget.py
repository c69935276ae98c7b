"""Cuts work into forward passes under a token budget, and shrinks the budget when memory runs out."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.stopping import IsWanted, always, while_wanted

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Work(NamedTuple, Generic[Item]):
    """One prompt. Neighbours of one `family` pay for their `shared` tokens once in each pass that they are in."""

    item: Item
    own: int
    shared: int = 0
    family: Any = None
    is_wanted: IsWanted = always


class TokenBudget:
    def __init__(self, tokens: int, family_tokens: int = 0) -> None:
        """A family stays in one pass while its own tokens are within `family_tokens`, if that is more than `tokens`."""
        self.tokens = tokens
        self._family_tokens = family_tokens

    def run(self, work: Sequence[Work[Item]], forward: Callable[[list[Item]], Sequence[Result]]) -> list[Result]:
        """Call `forward` on consecutive batches of the items. What is larger than the budget goes alone."""
        results: list[Result] = []
        while len(results) < len(work):
            for groups in chunks_under(self.tokens, self._groups(work[len(results) :]), _tokens):
                batch = [each for group in groups for each in group]
                done = _unless_out_of_memory(forward, [each.item for each in batch])
                if done is None:
                    self._shrink(batch, sum(map(_tokens, groups)))
                    break
                results += done
        return results

    def run_wanted(
        self, work: Sequence[Work[Item]], forward: Callable[[list[Item]], Sequence[Result]]
    ) -> list[Result | None]:
        """As `run`, with None for the work that is no longer wanted when its turn comes."""
        wrapped = [Work(each, each.own, each.shared, each.family) for each in work]
        return self.run(wrapped, functools.partial(_forward_wanted, forward))

    def _groups(self, work: Sequence[Work[Item]]) -> Iterator[list[Work[Item]]]:
        limit = max(self.tokens, self._family_tokens)
        for _, family in groupby(work, lambda each: each.family):
            yield from chunks_under(limit, family, lambda each: each.own)

    def _shrink(self, batch: Sequence[Work[Item]], tokens: int) -> None:
        torch.cuda.empty_cache()
        if len(batch) == 1:
            raise RequestError(f"out of memory on one prompt of {tokens:,} tokens; use fewer or smaller images")
        half = sum(each.own for each in batch) // 2
        self.tokens = min(self.tokens, half)
        self._family_tokens = min(self._family_tokens, half)
        log.warning("Out of memory at %d tokens a pass; going on with %d.", tokens, half)


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator and Triton raise plain RuntimeErrors.
    reported = any(words in str(error) for words in ("can't allocate memory", "out of memory"))
    return reported or isinstance(error, torch.OutOfMemoryError | MemoryError)


def _forward_wanted(forward: Callable[[list[Item]], Sequence[Result]], batch: list[Work[Item]]) -> list[Result | None]:
    """A pass that has started is given up only when none of it is wanted, so nobody's work is done twice."""
    wanted = {place: each for place, each in enumerate(batch) if each.is_wanted()}
    items = [each.item for each in wanted.values()]
    results = while_wanted(lambda: any(each.is_wanted() for each in wanted.values()), lambda: forward(items))
    by_place = {} if results is None else dict(zip(wanted, results, strict=True))
    return [by_place.get(place) for place in range(len(batch))]


def _tokens(group: Sequence[Work[Item]]) -> int:
    return group[0].shared + sum(each.own for each in group)


def _unless_out_of_memory(
    forward: Callable[[list[Item]], Sequence[Result]], items: list[Item]
) -> Sequence[Result] | None:
    """Once this returns, the exception is gone, and with it the tensors that its traceback kept alive."""
    try:
        return forward(items)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    return None
