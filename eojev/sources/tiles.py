"""A regular grid of chips over scenes."""

import bisect
import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np
import rasterio.features
import shapely
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.sources.base import CHIPS_PER_READ, SceneStack
from eojev.sources.chip import Chip
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.tiling import DOWN, Tiling
from eojev.sources.viewer import Look
from eojev.tasks.task import Task

LARGEST_TILE = 4096
MOST_TILES = 20_000_000
PIXELS_CACHED = 1_500_000  # for each reading thread
# Small tiles are read in larger groups, which share the cost of NumPy's calls.
PIXELS_PER_READ, MOST_TILES_PER_READ = 512**2, 64
MOST_PIXELS_TOGETHER = 2**20
MOST_READ_PER_WANTED = 1.5  # pixels of the window around some tiles, for each of their own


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
        self._rows_together = list(map(_rows_per_block, self.tilings, self.stacks))
        self._cells = [
            _in_reading_order(cells_of(tiling, area), rows_together)
            for tiling, area, rows_together in zip(self.tilings, covered, self._rows_together, strict=True)
        ]
        self._starts = [0, *accumulate(map(len, self._cells))]
        if self.is_a_series:
            self.attributes = self._dates_of(np.repeat(np.arange(len(self.stacks)), np.diff(self._starts)))
        self._neighbours = functools.lru_cache(maxsize=16)(self._earlier_neighbours)
        self.chip_metres = grids.side_metres(self.tilings[0].grid, self.tilings[0].size)

    def __len__(self) -> int:
        return self._starts[-1]

    def outline(self, index: int) -> Chip:
        scene, row, col = self._locate(index)
        tiling = self.tilings[scene]
        prefix = f"{self.stacks[scene].name}/" if len(self.stacks) > 1 else ""
        chip = self._new_chip(index, f"{prefix}r{row}_c{col}")
        geometry = self._geometry_of(tiling.window_inside(row, col))
        return replace(chip, geometry=geometry, scene=scene, corner=tiling.corner(row, col))

    def neighbours_among(self, indices: Iterable[int]) -> Iterator[list[int]]:
        return (list(group) for _, group in groupby(indices, self._rectangle_of))

    def _rectangle_of(self, index: int) -> tuple[int, int, int]:
        """The tiles of a scene fall into rectangles, which follow the file's blocks where the sizes allow."""
        scene, row, col = self._locate(index)
        fitting = PIXELS_PER_READ // math.prod(self.tilings[scene].size)
        tiles = min(MOST_TILES_PER_READ, max(CHIPS_PER_READ, fitting))
        rows = min(tiles, self._rows_together[scene])
        return scene, row // rows, col // (tiles // rows)

    def read_together(self, indices: Sequence[int], band_statistics: bool = False) -> list[Chip]:
        with contextlib.suppress(ImageError, InputError):  # One by one, only the tiles at fault will fail.
            if looks := self._looks_together(indices, band_statistics):
                outlines = map(self.outline, indices)
                pairs = zip(outlines, looks, strict=True)
                return [self._shown(chip, look, band_statistics).digested() for chip, look in pairs]
        return super().read_together(indices, band_statistics)

    def _looks_together(self, indices: Sequence[int], band_statistics: bool) -> list[Look] | None:
        """From one window, if the tiles are neighbours in a scene that needs no resampling."""
        scenes, rows, cols = zip(*map(self._locate, indices), strict=True)
        tiling, stack = self.tilings[scenes[0]], self.stacks[scenes[0]]
        around, parts = tiling.around(rows, cols)
        most_pixels = min(MOST_PIXELS_TOGETHER, MOST_READ_PER_WANTED * len(indices) * math.prod(tiling.size))
        if len(set(scenes)) > 1 or around.width * around.height > most_pixels:
            return None
        if not all(scene.is_stored_on(around, scene.shown) for scene in stack.scenes):
            return None
        if around == stack.grid:  # A picture that is read whole keeps its white border, and its tiles do not.
            return None
        windows = map(tiling.window, rows, cols)
        return self.viewer.look_together(stack.scenes, around, list(zip(parts, windows, strict=True)), band_statistics)

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        scene, row, col = self._locate(chip.index)
        look = Look.at(self.stacks[scene].scenes, self.tilings[scene].window(row, col))
        return self._shown(chip, look, band_statistics)

    def _shown(self, chip: Chip, look: Look, band_statistics: bool) -> Chip:
        scene, row, col = self._locate(chip.index)
        tiling, area = self.tilings[scene], self._areas[scene]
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
        scene = bisect.bisect_right(self._starts, index) - 1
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


def _rows_per_block(tiling: Tiling, stack: SceneStack) -> int:
    """Finish each of the file's blocks before moving on, so that a small cache is enough to decode it once."""
    block_height, _ = stack.scenes[0].shown[0].raster.header.block_shape
    fits_the_cache = block_height * tiling.grid.width <= PIXELS_CACHED
    return 1 if fits_the_cache else max(1, block_height // tiling.stride[DOWN])


def _in_reading_order(cells: np.ndarray, rows_per_block: int) -> np.ndarray:
    rows, cols = cells.T
    return cells[np.lexsort((rows, cols, rows // rows_per_block))]
