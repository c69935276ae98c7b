"""Which regions of a photo that have the fill's value are fill: those that reach its edge, and very long ones."""

import itertools
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field

import cachetools
import numpy as np
from rasterio.windows import Window, intersection

from eojev.imagery.fill import Fill, Read, Shape, widened

# In pixels. A missing map tile is 256 across, and a roof can be longer than that.
SHORTEST_BLACK_HOLE, SHORTEST_WHITE_HOLE = 256, 512
SHORTEST_DEEP_HOLE = 24  # With more than 8 bits, no shadow is exactly 0 for long.
BLOCK = 512
FIRST_MARGIN = 16

_BLOCKS: cachetools.LRUCache[Hashable, np.ndarray] = cachetools.LRUCache(128)


@dataclass(frozen=True)
class FillRegions:
    """The answer for a pixel is the same whichever window asks, and takes only its surroundings to find."""

    key: Hashable  # of the raster and the bands that `read` gives
    read: Read = field(compare=False)
    shape: Shape
    fill: Fill
    is_deep: bool = False

    def within(self, window: Window, matches: np.ndarray) -> np.ndarray:
        """`matches` marks the pixels of `window` that have the fill's value. It may be decimated."""
        is_fill, is_open = self._regions(window, matches)
        if matches.shape != (window.height, window.width):
            return is_fill | is_open
        if not is_open.any():
            return is_fill
        rows, cols = (range(start // BLOCK, (stop - 1) // BLOCK + 1) for start, stop in window.toranges())
        for row, col in itertools.product(rows, cols):
            block = widened(Window(col * BLOCK, row * BLOCK, BLOCK, BLOCK), 0, self.shape)
            shared = intersection(block, window)
            if is_open[_part(shared, window)].any():
                is_fill[_part(shared, window)] = self._of_block(block)[_part(shared, block)]
        return is_fill

    @property
    def _shortest_hole(self) -> int:
        if self.fill.value:
            return SHORTEST_WHITE_HOLE
        return SHORTEST_DEEP_HOLE if self.is_deep else SHORTEST_BLACK_HOLE

    @cachetools.cached(_BLOCKS, lambda self, block: (self.key, self.fill, block), threading.Lock())
    def _of_block(self, block: Window) -> np.ndarray:
        # A region that goes on past the second margin is long enough, so that one always settles it.
        for margin in (FIRST_MARGIN, self._shortest_hole):
            window = widened(block, margin, self.shape)
            is_fill, is_open = self._regions(window, self.fill.matches(self.read(window)))
            if not is_open[_part(block, window)].any():
                break
        return is_fill[_part(block, window)].copy()

    def _regions(self, window: Window, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that are surely fill, and those of the other regions that go on outside the window."""
        from scipy import ndimage  # It is slow to import.

        labels, count = ndimage.label(matches)
        is_fill, is_cut = np.zeros((2, count + 1), bool)
        (top, bottom), (left, right) = window.toranges()
        sides = [labels[0], labels[-1], labels[:, 0], labels[:, -1]]
        are_edges = [top == 0, bottom == self.shape[0], left == 0, right == self.shape[1]]
        for side, is_edge in zip(sides, are_edges, strict=True):
            (is_fill if is_edge else is_cut)[side] = True
        shortest = self._shortest_hole * matches.shape[1] / window.width
        if max(matches.shape) >= shortest:
            for label, spans in enumerate(ndimage.find_objects(labels), 1):
                is_fill[label] |= max(span.stop - span.start for span in spans) >= shortest
        is_fill[0] = is_cut[0] = False
        return is_fill[labels], (is_cut & ~is_fill)[labels]


def _part(inner: Window, outer: Window) -> tuple[slice, slice]:
    return Window(inner.col_off - outer.col_off, inner.row_off - outer.row_off, inner.width, inner.height).toslices()
