"""Where each chip lies on the plane, and which chip each pixel of a map tile shows."""

import functools
import itertools
import threading

import cachetools
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import rasterio.features
import shapely
from affine import Affine

from eojev.export.map_frame import Sheets
from eojev.overlays.view import RunView
from eojev.workbench.plane import TILE, Box, Plane, tile_box, touching

NO_CHIP = -1
SIDE = TILE + 1
SMALLEST_FOOTPRINT = 4  # screen pixels. Less could not be seen or hit.
LARGEST_SPECK = 6  # screen pixels. Chips up to this size are many, and are drawn all at once as boxes.
TILES_KEPT = 128


class ChipMap:
    """Only the usable chips are on it."""

    def __init__(self, view: RunView, plane: Plane) -> None:
        run = view.manifest
        self._run, self._plane = run, plane
        self._rows = _usable_chips(view)
        self.chips = self._rows["chip"].to_numpy()
        scenes = self._rows["scene"].fill_null(0).to_numpy()
        self._sheets = np.array(Sheets.of(run).of_scene, np.int32)[scenes]
        self._are_boxes = not run.crs or (not run.source.footprints and plane.grid.crs == run.crs)
        self._least_side = SMALLEST_FOOTPRINT if run.source.footprints else 0
        self._boxes = self._cells(scenes) if self._are_boxes else shapely.bounds(self._shapes).T.copy()
        self._tiles: cachetools.LRUCache = cachetools.LRUCache(TILES_KEPT)
        self._lock = threading.Lock()

    @property
    def extent(self) -> Box | None:
        if not len(self.chips):
            return None
        left, top = np.nanmin(self._boxes[:2], axis=1).tolist()
        right, bottom = np.nanmax(self._boxes[2:], axis=1).tolist()
        return left, top, right, bottom

    def place_of(self, chip: int) -> dict[str, object]:
        at = np.searchsorted(self.chips, chip)
        return {"box": self._boxes[:, at].tolist(), "sheet": int(self._sheets[at])}

    def nearest(self, x: float, y: float, reach: float, sheet: int) -> int | None:
        """Of the chips within `reach`, the one that holds the place or else comes closest."""
        near = self._touching((x - reach, y - reach, x + reach, y + reach), sheet)
        if not len(near):
            return None
        shapes = shapely.box(*self._boxes[:, near]) if self._are_boxes else self._shapes[near]
        distances = shapely.distance(shapes, shapely.Point(x, y))
        best = np.lexsort((shapely.area(shapes), distances))[0]
        return int(self.chips[near[best]]) if distances[best] <= reach else None

    def centred_in(self, box: Box, sheet: int, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Those chips, and their [2, chips] centres."""
        near = self._touching(box, sheet)
        if among is not None:
            near = near[np.isin(self.chips[near], among)]
        centres = (self._boxes[:2, near] + self._boxes[2:, near]) / 2
        inside = touching(np.vstack([centres, centres]), box)
        return self.chips[near[inside]], centres[:, inside]

    @cachetools.cachedmethod(lambda self: self._tiles, lock=lambda self: self._lock)
    def tile(self, sheet: int, zoom: int, column: int, row: int) -> np.ndarray:
        """Chip numbers, with one more row above and column to the left, by which edges are found."""
        scale = 2.0**zoom
        left, top, right, bottom = tile_box(zoom, column, row)
        left, top = left - 1 / scale, top - 1 / scale
        room = self._least_side / scale
        near = self._touching((left - room, top - room, right + room, bottom + room), sheet)
        boxes = (self._boxes[:, near] - np.array([[left], [top], [left], [top]])) * scale
        is_speck = (boxes[2:] - boxes[:2]).max(0, initial=0) <= LARGEST_SPECK
        large = near[~is_speck]
        if self._are_boxes or not len(large):
            drawn = np.full((SIDE, SIDE), NO_CHIP, np.int32)
            _draw_boxes(drawn, boxes[:, ~is_speck], self.chips[large])
        else:
            shapes = zip(self._shapes[large], self.chips[large].tolist(), strict=True)
            to_the_plane = Affine.translation(left, top) @ Affine.scale(1 / scale)
            drawn = rasterio.features.rasterize(shapes, (SIDE, SIDE), NO_CHIP, transform=to_the_plane, dtype="int32")
        _draw_specks(drawn, _at_least(boxes[:, is_speck], self._least_side), self.chips[near[is_speck]])
        return drawn

    def _touching(self, box: Box, sheet: int) -> np.ndarray:
        near = touching(self._boxes, box)
        return near[self._sheets[near] == sheet]

    @functools.cached_property
    def _shapes(self) -> np.ndarray:
        return self._plane.placed(shapely.from_wkb(self._rows["geometry"].to_numpy()), self._run.crs)

    def _cells(self, scenes: np.ndarray) -> np.ndarray:
        """[4, chips], by arithmetic alone. Of tiles that overlap, each gets the ground that is nearest its centre."""
        records = self._run.scenes
        scene_boxes = np.array([self._plane.box_of(record.grid.to_geobox()) for record in records]).T
        if not self._run.tile:
            return scene_boxes[:, scenes]
        if len(records) == 1:  # Its values are then broadcast, and not copied for a million chips.
            scenes = scenes[:1]
        extents = np.array([(record.grid.width, record.grid.height) for record in records]).T
        tiles = np.array([record.tile for record in records]).T[:, scenes]
        strides = np.array([record.stride for record in records]).T[:, scenes]
        corners = np.array([self._rows["col"].to_numpy(), self._rows["row"].to_numpy()])
        starts = np.where(corners == 0, 0, corners + (tiles - strides) / 2)
        ends = np.where(corners + tiles >= extents[:, scenes], extents[:, scenes], corners + (tiles + strides) / 2)
        origins = scene_boxes[:2, scenes]
        pixels = ((scene_boxes[2:] - scene_boxes[:2]) / extents)[:, scenes]
        return np.vstack([origins + pixels * starts, origins + pixels * ends])


def _usable_chips(view: RunView) -> pa.Table:
    columns = [
        name for name in ("chip", "status", "scene", "row", "col", "geometry") if name in view.table.column_names
    ]
    rows = view.table.select(columns)
    if len(view.questions) > 1:
        rows = rows.take(view.first_rows())
    is_usable = pc.equal(rows["status"], "ok")
    return rows if pc.all(is_usable).as_py() else rows.filter(is_usable)


def _at_least(boxes: np.ndarray, side: int) -> np.ndarray:
    if not side:
        return boxes
    growth = np.maximum(0, side - (boxes[2:] - boxes[:2])) / 2
    return boxes + np.vstack([-growth, growth])


def _in_whole_pixels(boxes: np.ndarray) -> np.ndarray:
    return np.rint(boxes).clip(0, SIDE).astype(np.int32)


def _draw_boxes(drawn: np.ndarray, boxes: np.ndarray, chips: np.ndarray) -> None:
    for (left, top, right, bottom), chip in zip(_in_whole_pixels(boxes).T.tolist(), chips.tolist(), strict=True):
        drawn[top:bottom, left:right] = chip


def _draw_specks(drawn: np.ndarray, boxes: np.ndarray, chips: np.ndarray) -> None:
    """One pass over all of them for each pixel that the largest has."""
    left, top, right, bottom = _in_whole_pixels(boxes)
    largest = max(np.max(right - left, initial=0), np.max(bottom - top, initial=0))
    for down, across in itertools.product(range(largest), repeat=2):
        reaches = (left + across < right) & (top + down < bottom)
        drawn[top[reaches] + down, left[reaches] + across] = chips[reaches]
