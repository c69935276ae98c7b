"""Several scenes as one, and the grid that they share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.product import Band
from eojev.imagery.raster import Raster
from eojev.imagery.scene import Scene

# A scene that reaches past a grid by less than this share of a pixel adds none to it.
SLIGHT_REACH = 0.5


@dataclass(frozen=True)
class Mosaic(Scene):
    """Each pixel is that of the first scene which has it. Its product and rendering are the first one's."""

    parts: tuple[Scene, ...]

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> Scene:
        first, *others = scenes
        return cls(first.product, first.rendering, tuple(scenes)) if others else first

    @cached_property
    def grid(self) -> GeoBox:
        return common_grid(self.parts)

    @property
    def appearances(self) -> set[str]:
        return {part.rendering.appearance() for part in self.parts}

    @property
    def cloud_band(self) -> Band | None:
        """None unless every part has one."""
        bands = [part.cloud_band for part in self.parts]
        return bands[0] if all(bands) else None

    @property
    def fingerprint(self) -> str:
        return short_digest(" ".join(part.fingerprint for part in self.parts))

    def files(self) -> dict[str, list[str]]:
        return {"": [file for part in self.parts for files in part.files().values() for file in files]}

    def read(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        pixels, valid = np.zeros((*grid.shape.yx, 3), np.uint8), np.zeros(grid.shape.yx, bool)
        for part in self._touching(grid):
            own_pixels, own_valid = part.read(grid)
            np.copyto(pixels, own_pixels, where=(own_valid & ~valid)[..., None])
            valid |= own_valid
            if valid.all():
                break
        return pixels, valid

    def is_stored_on(self, grid: GeoBox, bands: Iterable[Band]) -> bool:
        """`bands` are the first part's. The others count with all of theirs."""
        return all(part.is_stored_on(grid, [*part.shown, *part.measured.values()]) for part in self._touching(grid))

    def shows_as_it_is(self, raster: Raster) -> bool:
        return False

    def measurements(self, grid: GeoBox) -> np.ndarray:
        """A part with other bands than the first has none to give."""
        values = np.full((len(self.measured), *grid.shape.yx), np.nan, np.float32)
        for part in self._touching(grid):
            if list(part.measured) == list(self.measured):
                np.copyto(values, part.measurements(grid), where=np.isnan(values))
                if not np.isnan(values).any():
                    break
        return values

    def clouds(self, grid: GeoBox) -> np.ndarray:
        found = np.zeros(grid.shape.yx, bool)
        for part in reversed(self._touching(grid)):
            _, valid = part.read(grid)
            np.copyto(found, part.clouds(grid), where=valid)
        return found

    def _touching(self, grid: GeoBox) -> list[Scene]:
        if self.grid.crs is None:
            return list(self.parts)
        return [self.parts[at] for at in np.sort(self._outlines.query(grids.outline_on(grid, self.grid)))]

    @cached_property
    def _outlines(self) -> shapely.STRtree:
        return shapely.STRtree([grids.outline_on(part.grid, self.grid) for part in self.parts])


def common_grid(scenes: Sequence[Scene]) -> GeoBox:
    own = [scene.grid for scene in scenes]
    check_alignable(own, f"{scenes[0].product.name} and the scenes that go with it")
    return grid_over(own)


def check_alignable(several: Sequence[GeoBox], names: str) -> None:
    if not all(grid.crs for grid in several) and any(grid != several[0] for grid in several):
        raise InputError(f"{names} cannot be aligned: they need a CRS each, or no CRS and the same size")


def grid_over(several: Sequence[GeoBox]) -> GeoBox:
    """The pixels of the first that has the finest, over the ground of all."""
    distinct = list(dict.fromkeys(several))
    if len(distinct) == 1:
        return distinct[0]
    finest = min(distinct, key=_pixel_side)
    west, south, east, north = ground_of(distinct, finest).bounds
    left, top = (math.floor(edge + SLIGHT_REACH) for edge in finest.wld2pix(west, north))
    right, bottom = (math.ceil(edge - SLIGHT_REACH) for edge in finest.wld2pix(east, south))
    return grids.window(finest, left, top, right - left, bottom - top)


def ground_of(several: Sequence[GeoBox], grid: GeoBox) -> shapely.Geometry:
    """In the CRS of `grid`."""
    return shapely.union_all([shapely.make_valid(grids.outline_on(each, grid)) for each in dict.fromkeys(several)])


def _pixel_side(grid: GeoBox) -> float:
    """To two digits, so that 10 m in one projection is as fine as 10 m in another."""
    return float(f"{grids.side_metres(grid, (1, 1)) or grid.transform.a:.2g}")
