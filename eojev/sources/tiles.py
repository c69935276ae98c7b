"""A regular grid of chips over scenes."""

import functools
from dataclasses import replace

import numpy as np
import rasterio.features
import shapely
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.sources.base import SceneStack
from eojev.sources.chip import Chip
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.tiling import DOWN, Tiling
from eojev.sources.viewer import Look
from eojev.tasks.task import Task

LARGEST_TILE = 4096
MOST_TILES = 20_000_000
PIXELS_CACHED = 1_500_000  # for each reading thread


class TileSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        if task.presentation.outline or task.presentation.crop:
            raise InputError("the task outlines or crops a footprint, such as a building, so it needs --features")
        super().__init__(spec, task)
        self.tilings = [_tiling_of(stack, spec) for stack in self.stacks]
        self._areas = self._areas_of_interest()
        covered = list(map(_where_both, self._areas, (stack.ground for stack in self.stacks)))
        self._refuse_too_many(covered)
        cells_of = functools.cache(Tiling.cells)  # All dates of a site have the same.
        self._cells = [
            _in_reading_order(cells_of(tiling, area), tiling, stack)
            for tiling, area, stack in zip(self.tilings, covered, self.stacks, strict=True)
        ]
        self._starts = np.cumsum([0, *map(len, self._cells)])
        if self.is_a_series:
            self.attributes = self._dates_of(np.repeat(np.arange(len(self.stacks)), np.diff(self._starts)))
        self._neighbours = functools.lru_cache(maxsize=16)(self._earlier_neighbours)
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
        look = Look.at(self.stacks[scene].scenes, tiling.window(row, col))
        counted = look.valid & tiling.own_pixels(row, col)
        if area is not None and area.area:
            counted &= _pixels_in(area, look.grid)
        if len(self.stacks) > 1 and not self.is_a_series:
            counted = self._without_counted_ground(counted, look.grid, scene)
        shift = tiling.shift_onto_ground(row, col, look.valid)
        return self.viewer.show(chip, look, band_statistics, counted=counted, shift=shift)

    def _without_counted_ground(self, counted: np.ndarray, grid: GeoBox, scene: int) -> np.ndarray:
        """Where scenes overlap, ground belongs to the first that has valid pixels of it in a tile that is answered."""
        for other, outline in self._neighbours(scene):
            if counted.any() and outline.intersects(grids.outline(grid)):
                is_theirs = Look.at(self.stacks[other].scenes, grid).valid
                if self.spec.min_valid or self.spec.max_cloud is not None:
                    is_theirs &= ~self._in_skipped_tiles(other, grid)
                counted = counted & ~is_theirs
        return counted

    def _in_skipped_tiles(self, scene: int, grid: GeoBox) -> np.ndarray:
        """The pixels of `grid`, which is another scene's, that lie in tiles which `scene` skips."""
        tiling = self.tilings[scene]
        skipped = []
        for row, col in tiling.cells(grids.outline_on(grid, tiling.grid)).tolist():
            window = tiling.window(row, col)
            if self.viewer.why_skipped(Look.at(self.stacks[scene].scenes, window)):
                own = tiling.own_pixels(row, col)
                skipped.append(grids.outline_on(window.crop((own[:, 0].sum(), own[0].sum())), grid))
        return _pixels_in(shapely.union_all(skipped), grid)

    def _earlier_neighbours(self, scene: int) -> list[tuple[int, shapely.Geometry]]:
        """Each with its outline on this scene's grid."""
        others = self.overlaps.earlier_in_its_mosaic(scene)
        return [(other, grids.outline_on(self.stacks[other].grid, self.stacks[scene].grid)) for other in others]

    def _areas_of_interest(self) -> list[shapely.Geometry | None]:
        """On each stack's grid. None is everywhere."""
        if not self.aoi:
            return [None] * len(self.stacks)
        area_on = functools.lru_cache(maxsize=1)(self.aoi.area_on)  # The dates of a site share their grid.
        return [area_on(stack.grid) for stack in self.stacks]

    def _refuse_too_many(self, areas: list[shapely.Geometry | None]) -> None:
        count = sum(tiling.rough_count(area) for tiling, area in zip(self.tilings, areas, strict=True))
        if count > MOST_TILES:
            option = "--stride" if self.spec.stride else "--tile"
            raise InputError(
                f"that would make about {count:,} chips, and a run takes {MOST_TILES:,}; "
                f"give a larger {option}, or an --aoi"
            )

    def _locate(self, index: int) -> tuple[int, int, int]:
        scene = int(np.searchsorted(self._starts, index, side="right")) - 1
        row, col = self._cells[scene][index - self._starts[scene]].tolist()
        return scene, row, col


def _where_both(one: shapely.Geometry | None, other: shapely.Geometry | None) -> shapely.Geometry | None:
    """None is everywhere."""
    if one is None or other is None:
        return other if one is None else one
    return one.intersection(other)


def _pixels_in(area: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    part = area.intersection(grids.outline(grid))
    if not part.area:
        return np.zeros(grid.shape.yx, bool)
    return rasterio.features.geometry_mask([part], grid.shape.yx, grid.transform, invert=True)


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
    block_height, _ = stack.scenes[0].shown[0].raster.header.block_shape
    fits_the_cache = block_height * tiling.grid.width <= PIXELS_CACHED
    rows_per_block = 1 if fits_the_cache else max(1, block_height // tiling.stride[DOWN])
    rows, cols = cells.T
    return cells[np.lexsort((rows, cols, rows // rows_per_block))]
