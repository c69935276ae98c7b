"""Windows of a wide file that is stored in rows, and not in tiles.

Any window decodes its rows from end to end. GDAL's cache holds a copy of them for each thread, and none at all once
they outgrow it, so here they are decoded once and shared.
"""

import math
import threading
from collections.abc import Callable, Hashable, Sequence

import cachetools
import numpy as np
from rasterio.windows import Window

from eojev.imagery.raster import Header

NARROWEST_ROW_BYTES = 16 * 2**10  # GDAL's cache is enough for narrower files.
SLAB_ROWS = 32
CACHE_BYTES = 384 * 2**20

Read = Callable[[Sequence[int], Window], np.ndarray]

_SLABS: cachetools.LRUCache[Hashable, np.ndarray] = cachetools.LRUCache(CACHE_BYTES, lambda slab: slab.nbytes)


def suits(header: Header, window: Window) -> bool:
    block_height, block_width = header.block_shape
    row_bytes = header.grid.width * header.band_count * np.dtype(header.dtype).itemsize
    is_in_rows = block_width >= header.grid.width and block_height * row_bytes < CACHE_BYTES / 8
    return is_in_rows and row_bytes >= NARROWEST_ROW_BYTES and 4 * window.width < header.grid.width


def read_window(key: Hashable, read: Read, header: Header, bands: Sequence[int], window: Window) -> np.ndarray:
    """`key` stands for the file that `read` reads."""
    block_height, _ = header.block_shape
    slab_height = block_height * math.ceil(SLAB_ROWS / block_height)
    (top, bottom), (left, right) = window.toranges()
    parts = []
    for start in range(top - top % slab_height, bottom, slab_height):
        rows = Window(0, start, header.grid.width, min(slab_height, header.grid.height - start))
        slab = _slab(key, tuple(bands), rows, read)
        parts.append(slab[:, max(0, top - start) : bottom - start, left:right])
    return np.concatenate(parts, axis=1)


@cachetools.cached(_SLABS, lambda key, bands, rows, _: (key, bands, rows), condition=threading.Condition())
def _slab(key: Hashable, bands: tuple[int, ...], rows: Window, read: Read) -> np.ndarray:
    return read(bands, rows)
