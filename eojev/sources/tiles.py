"""A regular grid of chips over scenes."""

from dataclasses import replace

import numpy as np
import rasterio.features
import shapely

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.sources.base import SceneStack
from eojev.sources.chip import Chip
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.tiling import DOWN, Tiling
from eojev.tasks.task import Task

LARGEST_TILE = 4096
PIXELS_CACHED = 1_500_000  # for each reading thread


class TileSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        self.tilings = [_tiling_of(stack, spec) for stack in self.stacks]
        self._areas = [shapely.union_all(self.aoi.on(stack.grid)) if self.aoi else None for stack in self.stacks]
        self._cells = [
            _in_reading_order(tiling.cells(area), tiling, stack)
            for tiling, area, stack in zip(self.tilings, self._areas, self.stacks, strict=True)
        ]
        self._starts = np.cumsum([0, *map(len, self._cells)])
        self.chip_metres = grids.side_metres(self.tilings[0].grid, self.tilings[0].size)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def outline(self, index: int) -> Chip:
        scene, row, col = self._locate(index)
        tiling = self.tilings[scene]
        prefix = f"{self.stacks[scene].name}/" if len(self.stacks) > 1 else ""
        chip = self._new_chip(index, f"{prefix}r{row}_c{col}")
        geometry = self._geometry_of(tiling.window_inside(row, col))
        return replace(chip, geometry=geometry, scene=scene, corner=tiling.corner(row, col))

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        scene, row, col = self._locate(chip.index)
        tiling, area = self.tilings[scene], self._areas[scene]
        grid = tiling.window(row, col)
        counted = tiling.own_pixels(row, col)
        if area is not None and area.area:
            part = area.intersection(grids.outline(grid))
            counted &= rasterio.features.geometry_mask([part], counted.shape, grid.transform, invert=True)
        scenes = self.stacks[scene].scenes
        return self.viewer.show_window(chip, scenes, grid, band_statistics, counted=counted, square=True)

    def _locate(self, index: int) -> tuple[int, int, int]:
        scene = int(np.searchsorted(self._starts, index, side="right")) - 1
        row, col = self._cells[scene][index - self._starts[scene]].tolist()
        return scene, row, col


def _tiling_of(stack: SceneStack, spec: SourceSpec) -> Tiling:
    assert spec.tile is not None
    size = spec.tile.pixels(stack.grid)
    stride = (spec.stride or spec.tile).pixels(stack.grid)
    if min(size) < 2 or max(size) > LARGEST_TILE:
        raise InputError(
            f"a tile of {spec.tile} is {size[0]} x {size[1]} pixels of {stack.name}; it takes 2 to {LARGEST_TILE}"
        )
    if min(stride) < 1 or stride[0] > size[0] or stride[1] > size[1]:
        raise InputError("--stride must be at least a pixel and at most --tile, or part of the scene is left out")
    return Tiling(stack.grid, size, stride)


def _in_reading_order(cells: np.ndarray, tiling: Tiling, stack: SceneStack) -> np.ndarray:
    """Finish each of the file's blocks before moving on, so that a small cache is enough to decode it once."""
    block_height = stack.scenes[0].shown[0].raster.header.block_height
    fits_the_cache = block_height * tiling.grid.width <= PIXELS_CACHED
    rows_per_block = 1 if fits_the_cache else max(1, block_height // tiling.stride[DOWN])
    rows, cols = cells.T
    return cells[np.lexsort((rows, cols, rows // rows_per_block))]
