"""Cuts a stream of work into pieces that fit."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def chunks_under(
    limit: float, items: Iterable[Item], size: Callable[[Item], int], most: float = math.inf
) -> Iterator[list[Item]]:
    """Runs of at most `most` items whose sizes sum to at most `limit`. An item past the limit goes alone."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        if chunk and (len(chunk) >= most or total + size(item) > limit):
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size(item)
    if chunk:
        yield chunk
