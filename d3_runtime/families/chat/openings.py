"""Keys and values of recent images' tokens. The model is causal, so a later question can start from them."""

from collections.abc import Sequence
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor
from transformers import DynamicCache

Key = tuple[bytes, ...]  # the pictures' digests


class OpeningCache:
    def __init__(self, max_bytes: int) -> None:
        # Each is [layers, 2, heads, tokens, size].
        self._stored: LRUCache[Key, Tensor] = LRUCache(max_bytes, getsizeof=lambda opening: opening.nbytes)

    def __contains__(self, key: Key) -> bool:
        return key in self._stored

    def past(self, keys: Sequence[Key]) -> Any:
        """Those openings end to end, as the language model takes them."""
        past = DynamicCache()
        for layer, (k, v) in enumerate(torch.cat([self._stored[key] for key in keys], dim=3) if keys else ()):
            past.update(k[None], v[None], layer)
        return past

    def keep(self, key: Key, past: Any, tokens: Tensor) -> None:
        pairs = [torch.stack([layer.keys[0][:, tokens], layer.values[0][:, tokens]]) for layer in past.layers]
        opening = torch.stack(pairs)
        if opening.nbytes <= self._stored.maxsize:
            self._stored[key] = opening
