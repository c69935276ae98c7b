"""The arithmetic of a regular grid of tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eojev.imagery import grids

ACROSS, DOWN = 0, 1
TILES_TESTED_AT_ONCE = 200_000


@dataclass(frozen=True)
class Tiling:
    """The tiles of one scene. Those at its right and bottom edge reach past it, and keep the ground scale."""

    grid: GeoBox
    size: tuple[int, int]  # across and down, in pixels
    stride: tuple[int, int]

    def count(self, axis: int) -> int:
        """Just enough tiles to cover every pixel."""
        past_the_first = self.grid.shape.wh[axis] - self.size[axis]
        return max(0, math.ceil(past_the_first / self.stride[axis])) + 1

    def corner(self, row: int, col: int) -> tuple[int, int]:
        """The row and column of a tile's first pixel."""
        return row * self.stride[DOWN], col * self.stride[ACROSS]

    def window(self, row: int, col: int) -> GeoBox:
        top, left = self.corner(row, col)
        return grids.window(self.grid, left, top, *self.size)

    def around(self, rows: Sequence[int], cols: Sequence[int]) -> tuple[GeoBox, list[tuple[slice, slice]]]:
        """The smallest window that holds these tiles, and the pixels of each in it."""
        width, height = self.size
        top, left = self.corner(min(rows), min(cols))
        last_top, last_left = self.corner(max(rows), max(cols))
        window = grids.window(self.grid, left, top, last_left - left + width, last_top - top + height)
        parts = []
        for own_top, own_left in map(self.corner, rows, cols):
            down, across = own_top - top, own_left - left
            parts.append((slice(down, down + height), slice(across, across + width)))
        return window, parts

    def window_inside(self, row: int, col: int) -> GeoBox:
        """The part of a tile that lies in the scene."""
        top, left = self.corner(row, col)
        width = min(self.size[ACROSS], self.grid.width - left)
        height = min(self.size[DOWN], self.grid.height - top)
        return grids.window(self.grid, left, top, width, height)

    def shift_onto_ground(self, row: int, col: int, valid: np.ndarray) -> tuple[int, int]:
        """How many pixels up and to the left a tile can move from its gaps, and keep all its `valid` ones in view."""
        if valid.all() or not valid.any():
            return 0, 0
        top, left = self.corner(row, col)
        up = _shift_along(np.any(valid, axis=1), top, self.grid.height)
        return up, _shift_along(np.any(valid, axis=0), left, self.grid.width)

    def rough_count(self, area: shapely.Geometry | None) -> int:
        """Of `cells(area)`, without listing them."""
        everywhere = self.count(DOWN) * self.count(ACROSS)
        if area is None:
            return everywhere
        inside = area.intersection(grids.outline(self.grid))
        pixel = self.grid.transform.a
        reach = self.size[ACROSS] * pixel
        ground = inside.area + inside.length * reach + shapely.get_num_geometries(inside) * reach**2
        return min(everywhere, round(ground / abs(self.grid.transform.determinant) / math.prod(self.stride)))

    def own_pixels(self, row: int, col: int) -> np.ndarray:
        """Of overlapping tiles, each owns up to where the next begins."""
        height = self.size[DOWN] if row == self.count(DOWN) - 1 else self.stride[DOWN]
        width = self.size[ACROSS] if col == self.count(ACROSS) - 1 else self.stride[ACROSS]
        own = np.zeros((self.size[DOWN], self.size[ACROSS]), bool)
        own[:height, :width] = True
        return own

    def cells(self, area: shapely.Geometry | None) -> np.ndarray:
        """[tiles, 2] rows and columns of the tiles that share ground with `area`."""
        if area is None:
            return np.indices((self.count(DOWN), self.count(ACROSS)), dtype=np.int32).reshape(2, -1).T
        # Part by part, so that two small areas far apart do not cost all that lies between them.
        parts = shapely.get_parts(area.intersection(grids.outline(self.grid)))
        found = [self._cells_touching(part) for part in parts if not part.is_empty]
        return np.unique(np.concatenate(found), axis=0) if found else np.empty((0, 2), np.int32)

    def _cells_touching(self, part: shapely.Geometry) -> np.ndarray:
        left, top, right, bottom = grids.pixel_bounds(self.grid, part.bounds)
        rows, cols = self._near(DOWN, top, bottom), self._near(ACROSS, left, right)
        some_rows = np.array_split(rows, 1 + len(rows) * len(cols) // TILES_TESTED_AT_ONCE)
        return np.concatenate([self._those_touching(part, some, cols) for some in some_rows])

    def _those_touching(self, part: shapely.Geometry, of_rows: np.ndarray, of_cols: np.ndarray) -> np.ndarray:
        rows = np.repeat(of_rows, len(of_cols))
        cols = np.tile(of_cols, len(of_rows))
        tops, lefts = rows * self.stride[DOWN], cols * self.stride[ACROSS]
        # A hair inside each tile, so that one which only borders on a polygon is left out.
        inset = 1e-3 if part.area else 0
        west, north = self.grid.transform @ (lefts + inset, tops + inset)
        east, south = self.grid.transform @ (lefts + self.size[ACROSS] - inset, tops + self.size[DOWN] - inset)
        shapely.prepare(part)
        touches = shapely.intersects(part, shapely.box(west, south, east, north))
        return np.column_stack([rows, cols])[touches]

    def _near(self, axis: int, start: int, stop: int) -> np.ndarray:
        """The tiles along an axis that may reach into the pixels from `start` to `stop`."""
        first = max(0, (start - self.size[axis]) // self.stride[axis])
        end = min(self.count(axis), stop // self.stride[axis] + 1)
        return np.arange(first, end, dtype=np.int32)


def _shift_along(has_ground: np.ndarray, start: int, extent: int) -> int:
    """Towards the start of an axis of `extent` pixels, or away from it if negative."""
    places = np.flatnonzero(has_ground)
    empty_before, empty_after = int(places[0]), len(has_ground) - 1 - int(places[-1])
    if not empty_before:
        return min(empty_after, start)
    room_after = max(0, extent - start - len(has_ground))
    return 0 if empty_after else -min(empty_before, room_after)
