"""Keeps what the vision tower made of recent images."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from torch import Tensor

from d3_runtime.images import Picture


class ImageCache:
    def __init__(self, encode: Callable[[Sequence[Picture]], Sequence[Tensor]], max_bytes: int = 128 * 2**20) -> None:
        self._encode = encode
        self._max_bytes = max_bytes
        self._bytes = 0
        self._embeddings: OrderedDict[bytes, Tensor] = OrderedDict()

    def embeddings(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """`[tokens, hidden]` for each picture. Those not seen lately are encoded together, once each."""
        distinct = dict.fromkeys(pictures)
        if new := [picture for picture in distinct if picture.digest not in self._embeddings]:
            for picture, embedding in zip(new, self._encode(new), strict=True):
                self._embeddings[picture.digest] = embedding.clone()  # A view would keep its whole batch alive.
                self._bytes += embedding.nbytes
        for picture in distinct:
            self._embeddings.move_to_end(picture.digest)
        # These pictures stay whatever their size: the next pass may hold more questions about them.
        while self._bytes > self._max_bytes and len(self._embeddings) > len(distinct):
            self._bytes -= self._embeddings.popitem(last=False)[1].nbytes
        return [self._embeddings[picture.digest] for picture in pictures]
