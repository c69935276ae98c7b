"""Keeps what the vision tower made of recent images."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace

from d3_runtime.local.features import EncodedImage
from d3_runtime.protocol.images import Picture


class ImageCache:
    """Not a cachetools cache, since the pictures of the latest call must stay whatever their size."""

    def __init__(self, encode: Callable[[Sequence[Picture]], Sequence[EncodedImage]], max_bytes: int) -> None:
        self._encode = encode
        self.max_bytes = max_bytes
        self._bytes = 0
        self._encoded: OrderedDict[bytes, EncodedImage] = OrderedDict()

    def get(self, pictures: Sequence[Picture]) -> list[EncodedImage]:
        """Pictures not seen lately are encoded together, once each."""
        distinct = dict.fromkeys(pictures)
        if new := [picture for picture in distinct if picture.digest not in self._encoded]:
            for picture, image in zip(new, self._encode(new), strict=True):
                # A view would keep its whole batch alive.
                self._encoded[picture.digest] = replace(image, embedding=image.embedding.clone())
                self._bytes += image.embedding.nbytes
        for picture in distinct:
            self._encoded.move_to_end(picture.digest)
        # The next pass may hold more questions about these pictures.
        while self._bytes > self.max_bytes and len(self._encoded) > len(distinct):
            self._bytes -= self._encoded.popitem(last=False)[1].embedding.nbytes
        return [self._encoded[picture.digest] for picture in pictures]
