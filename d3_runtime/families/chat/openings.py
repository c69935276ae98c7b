"""Keys and values of recent images' tokens. The model is causal, so a later question can start from them."""

from collections.abc import Sequence

import torch
from cachetools import LRUCache
from torch import Tensor

Key = tuple[bytes, ...]  # the pictures' digests


class OpeningCache:
    def __init__(self, max_bytes: int) -> None:
        # Each is [layers, 2, tokens, heads, size].
        self._stored: LRUCache[Key, Tensor] = LRUCache(max_bytes, getsizeof=lambda opening: opening.nbytes)

    def __contains__(self, key: Key) -> bool:
        return key in self._stored

    def past(self, keys: Sequence[Key]) -> Tensor | None:
        """Those openings end to end, as the language model takes them."""
        return torch.cat([self._stored[key] for key in keys], dim=2) if keys else None

    def keep(self, key: Key, by_layer: Sequence[Tensor], tokens: Tensor) -> None:
        opening = torch.stack([keys_and_values[:, tokens] for keys_and_values in by_layer])
        if opening.nbytes <= self._stored.maxsize:
            self._stored[key] = opening
