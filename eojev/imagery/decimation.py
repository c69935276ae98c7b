"""A small picture of a large file that has no overviews.

GDAL makes one a band at a time, so it decodes each block again for every band once the window outgrows its cache. Here
it gets pieces that fit, on all cores.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from eojev.core.threads import local_threads
from eojev.imagery.arrays import nearest
from eojev.imagery.raster import Header

LARGEST_READ_WHOLE = 20_000_000  # stored pixels
PIECE_WIDTH, PIECE_PIXELS = 2_048, 2**20

Shape = tuple[int, int]
Read = Callable[[Sequence[int], Window, Shape], np.ndarray]


class Span(NamedTuple):
    """A piece's extent along one axis."""

    wanted: int  # pixels
    stored_start: float
    stored_length: float


def suits(header: Header, window: Window) -> bool:
    return not header.has_overviews and window.width * window.height > LARGEST_READ_WHOLE


def read_in_pieces(read: Read, header: Header, bands: Sequence[int], window: Window, shape: Shape) -> np.ndarray:
    """The same as `read` gives for the whole."""
    block_height, block_width = header.block_shape
    width = block_width * math.ceil(PIECE_WIDTH / block_width)
    height = block_height * math.ceil(PIECE_PIXELS / width / block_height)
    downs = _spans(window.row_off, window.height, shape[0], height)
    acrosses = _spans(window.col_off, window.width, shape[1], width)

    def read_piece(down: Span, across: Span) -> np.ndarray:
        own = Window(across.stored_start, down.stored_start, across.stored_length, down.stored_length)
        return read(bands, own, (down.wanted, across.wanted))

    pool = ThreadPoolExecutor(local_threads(), "eojev-decimate")
    try:
        rows = [[pool.submit(read_piece, down, across) for across in acrosses] for down in downs]
        return np.block([[piece.result() for piece in row] for row in rows])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _spans(start: int, stored: int, wanted: int, piece: int) -> list[Span]:
    """Cut where the wanted pixels pass into another `piece` of the file, so that no block serves two spans."""
    pieces = (start + nearest(stored, wanted)) // piece
    cuts = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), wanted]
    step = stored / wanted
    return [Span(end - first, start + first * step, (end - first) * step) for first, end in itertools.pairwise(cuts)]
