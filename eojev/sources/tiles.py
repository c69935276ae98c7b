"""A regular grid of chips over scenes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio.features
import shapely

from eojev.chip import Chip
from eojev.errors import InputError
from eojev.imagery.grid import Grid
from eojev.sources.base import Ground, squared
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import LARGEST_CHIP, SourceSpec
from eojev.task import Task

PIXELS_CACHED = 1_500_000  # for each reading thread


@dataclass(frozen=True)
class Tiling:
    """The tiles of one scene. Those at its right and bottom edge are partly empty, and keep the ground scale."""

    grid: Grid
    size: tuple[int, int]  # across and down, in pixels
    stride: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        """Tiles across and down: just enough to cover every pixel."""
        extents = zip((self.grid.width, self.grid.height), self.size, self.stride, strict=True)
        across, down = (max(0, math.ceil((extent - size) / stride)) + 1 for extent, size, stride in extents)
        return across, down

    def cells(self, area: shapely.Geometry | None) -> np.ndarray:
        """[tiles, 2] rows and columns of the tiles that share ground with `area`."""
        if area is None:
            return np.indices(self.shape[::-1], dtype=np.int32).reshape(2, -1).T
        # Part by part, so that two small areas far apart do not cost all that lies between them.
        parts = shapely.get_parts(area.intersection(self.grid.footprint()))
        found = [self._cells_touching(part) for part in parts if not part.is_empty]
        return np.unique(np.concatenate(found), axis=0) if found else np.empty((0, 2), np.int32)

    def _cells_touching(self, part: shapely.Geometry) -> np.ndarray:
        left, top, right, bottom = self.grid.pixel_bounds(part.bounds)
        spans = zip((left, top), (right, bottom), self.size, self.stride, self.shape, strict=True)
        cols, rows = (
            np.arange(max(0, (start - size) // stride), min(count, stop // stride + 1), dtype=np.int32)
            for start, stop, size, stride, count in spans
        )
        rows, cols = (axis.ravel() for axis in np.meshgrid(rows, cols, indexing="ij"))
        # A hair inside each tile, so that one which only borders on a polygon is left out.
        inset = 1e-3 if part.area else 0
        west, north = self.grid.transform @ (cols * self.stride[0] + inset, rows * self.stride[1] + inset)
        east, south = self.grid.transform @ (
            cols * self.stride[0] + self.size[0] - inset,
            rows * self.stride[1] + self.size[1] - inset,
        )
        shapely.prepare(part)
        return np.column_stack([rows, cols])[shapely.intersects(part, shapely.box(west, south, east, north))]

    def own_pixels(self, row: int, col: int) -> np.ndarray:
        """Of overlapping tiles, each owns up to where the next begins."""
        own = np.zeros(self.size[::-1], bool)
        across, down = self.shape
        own[: self.stride[1] if row < down - 1 else None, : self.stride[0] if col < across - 1 else None] = True
        return own


class TileSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task, locations: Sequence[str]) -> None:
        super().__init__(spec, task, locations)
        self._tilings = [self._tiling(ground) for ground in self.grounds]
        self._areas = [shapely.union_all(self.aoi.on(ground.grid)) if self.aoi else None for ground in self.grounds]
        self._cells = [
            _in_reading_order(tiling.cells(area), tiling, ground)
            for tiling, area, ground in zip(self._tilings, self._areas, self.grounds, strict=True)
        ]
        self._starts = np.cumsum([0, *map(len, self._cells)])
        first = self._tilings[0]
        if size := first.grid.pixel_metres():
            self.chip_metres = math.sqrt(math.prod(first.size) * math.prod(size))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def tiling_of(self, scene: int) -> dict[str, Any]:
        return {"tile": self._tilings[scene].size, "stride": self._tilings[scene].stride}

    def outline(self, index: int) -> Chip:
        scene, row, col = self._locate(index)
        tiling = self._tilings[scene]
        grid, top, left = tiling.grid, row * tiling.stride[1], col * tiling.stride[0]
        inside = grid.window(left, top, min(tiling.size[0], grid.width - left), min(tiling.size[1], grid.height - top))
        prefix = f"{self.grounds[scene].name}/" if len(self.grounds) > 1 else ""
        geometry = self._in_output_crs(inside.footprint(), grid)
        return self._blank(index, f"{prefix}r{row}_c{col}", geometry=geometry, scene=scene, corner=(top, left))

    def _fill(self, chip: Chip) -> Chip:
        scene, row, col = self._locate(chip.index)
        tiling, area = self._tilings[scene], self._areas[scene]
        grid = tiling.grid.window(col * tiling.stride[0], row * tiling.stride[1], *tiling.size)

        def counted() -> np.ndarray:
            own = tiling.own_pixels(row, col)
            if area is None or not area.area:
                return own
            part = area.intersection(grid.footprint())
            return own & rasterio.features.geometry_mask([part], own.shape, grid.transform, invert=True)

        chip = self._pictured(chip, self.grounds[scene].views, grid, counted)
        return chip if grid.width == grid.height else squared(chip)

    def _locate(self, index: int) -> tuple[int, int, int]:
        scene = int(np.searchsorted(self._starts, index, side="right")) - 1
        row, col = self._cells[scene][index - self._starts[scene]].tolist()
        return scene, row, col

    def _tiling(self, ground: Ground) -> Tiling:
        tile, grid = self.spec.tile, ground.grid
        assert tile is not None
        size, stride = tile.pixels(grid), (self.spec.stride or tile).pixels(grid)
        if min(size) < 2 or max(size) > LARGEST_CHIP:
            raise InputError(
                f"a tile of {tile} is {size[0]} x {size[1]} pixels of {ground.name}; it takes 2 to {LARGEST_CHIP}"
            )
        if min(stride) < 1 or stride[0] > size[0] or stride[1] > size[1]:
            raise InputError("--stride must be at least a pixel and at most --tile, or part of the scene is left out")
        return Tiling(grid, size, stride)


def _in_reading_order(cells: np.ndarray, tiling: Tiling, ground: Ground) -> np.ndarray:
    """Finish each of the file's blocks before moving on, so that a small cache is enough to decode it once."""
    block_height = ground.views[0].shown[0].raster.header.block_height
    fits_the_cache = block_height * tiling.grid.width <= PIXELS_CACHED
    rows_per_block = 1 if fits_the_cache else max(1, block_height // tiling.stride[1])
    rows, cols = cells.T
    return cells[np.lexsort((rows, cols, rows // rows_per_block))]
