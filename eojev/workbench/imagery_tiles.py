"""The run's imagery as map tiles, rendered as the model saw it."""

import threading

import cachetools
import numpy as np
from odc.geo.geobox import GeoBox
from PIL import Image

from eojev.export.map_frame import Sheets
from eojev.imagery import grids
from eojev.overlays.view import RunView
from eojev.sources.base import Source
from eojev.store.backdrops import LONGEST_SIDE, view_drawn
from eojev.workbench.plane import TILE, Plane, tile_box, touching

FINEST_ZOOM_OF_AN_OVERVIEW = -2  # Closer in, reading the file itself is cheap.
MOST_ENLARGEMENT = 1.7  # of an overview
OVERVIEWS_KEPT = 16


class ImageryTiles:
    def __init__(self, view: RunView, source: Source, plane: Plane) -> None:
        self._backdrops, self._stacks, self._plane = view.backdrops, source.stacks, plane
        self._sheets = Sheets.of(view.manifest).of_scene
        boxes = {grid: plane.box_of(grid) for grid in {stack.grid for stack in source.stacks}}
        self._boxes = np.array([boxes[stack.grid] for stack in source.stacks]).T
        self._overviews: cachetools.LRUCache = cachetools.LRUCache(OVERVIEWS_KEPT)
        self._being_made = threading.Condition()

    def tile(self, sheet: int, view: int, zoom: int, column: int, row: int) -> Image.Image:
        """Clear where there is no data. Of scenes that overlap, the first shows, as in a mosaic."""
        grid = self._plane.tile(zoom, column, row)
        rgba = np.zeros((TILE, TILE, 4), np.uint8)
        for scene in touching(self._boxes, tile_box(zoom, column, row)).tolist():
            is_clear = rgba[..., 3:] == 0
            if self._sheets[scene] == sheet and is_clear.any():
                np.copyto(rgba, self._read(scene, view, zoom, grid), where=is_clear)
        return Image.fromarray(rgba)

    def _read(self, scene: int, view: int, zoom: int, grid: GeoBox) -> np.ndarray:
        """A file with no overviews of its own would be decoded whole, for each far view of it."""
        left, top, right, bottom = self._boxes[:, scene]
        longest_side_shown = max(right - left, bottom - top) * 2.0**zoom
        if zoom > FINEST_ZOOM_OF_AN_OVERVIEW or longest_side_shown > MOST_ENLARGEMENT * LONGEST_SIDE:
            return self._stacks[scene].scenes[view].read_rgba(grid)
        rgba, own_grid = self._overview(scene, view)
        left, top, right, bottom = grids.pixel_bounds(own_grid, grids.outline_on(grid, own_grid).bounds)
        if left == right or top == bottom:
            return np.zeros((TILE, TILE, 4), np.uint8)
        part = grids.window(own_grid, left, top, right - left, bottom - top)
        return grids.resampled_picture(rgba[top:bottom, left:right], part, grid, blend=True)

    @cachetools.cachedmethod(lambda self: self._overviews, condition=lambda self: self._being_made)
    def _overview(self, scene: int, view: int) -> tuple[np.ndarray, GeoBox]:
        stack = self._stacks[scene]
        grid = grids.shrunk_to(stack.grid, LONGEST_SIDE)
        if scene in self._backdrops:
            rgba, grid = self._backdrops[scene].decode()
            if view == view_drawn(stack):
                return rgba, grid
        return stack.scenes[view].read_rgba(grid), grid
