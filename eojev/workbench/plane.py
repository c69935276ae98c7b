"""The pixels that the map is drawn on. Places are its columns and rows, and each zoom level below 0 halves it."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from eojev.export.map_frame import WEB_MERCATOR, MapFrame
from eojev.imagery import grids
from eojev.imagery.mosaic import grid_over
from eojev.imagery.projection import reproject
from eojev.labelling.cards import describe_place
from eojev.store.manifest import Manifest

TILE = 256

Box = tuple[float, float, float, float]  # left, top, right and bottom


@dataclass(frozen=True)
class Plane:
    """It has the scenes' own pixels wherever it can, so that nothing is resampled at full resolution."""

    grid: GeoBox

    @classmethod
    def of(cls, run: Manifest) -> "Plane":
        own = [record.to_geobox() for record in dict.fromkeys(scene.grid for scene in run.scenes)]
        if not run.crs:  # Each such scene has a sheet to itself.
            shape = np.max([grid.shape.yx for grid in own], axis=0).tolist()
            return cls(GeoBox(shape, grids.PIXEL_TRANSFORM, None))
        if MapFrame.of(run, has_base_map=False).is_web_mercator:
            own = [grid.to_crs(WEB_MERCATOR) for grid in own]
        return cls(_square_on_the_ground(grid_over(own)))

    def tile(self, zoom: int, column: int, row: int) -> GeoBox:
        to_pixels = Affine.scale(2.0**-zoom) @ Affine.translation(column * TILE, row * TILE)
        return GeoBox((TILE, TILE), self.grid.transform @ to_pixels, self.grid.crs)

    def placed(self, shapes: np.ndarray, crs: str | None) -> np.ndarray:
        """Shapes of `crs` in the plane's pixels."""
        if crs and self.grid.crs and self.grid.crs != crs:
            shapes = reproject(shapes, crs, self.grid.crs)
        return shapely.transform(shapes, lambda xs, ys: ~self.grid.transform @ (xs, ys), interleaved=False)

    def box_of(self, grid: GeoBox) -> Box:
        if self.grid.crs is None:
            return 0, 0, grid.width, grid.height
        return self.placed(np.array([grids.outline_on(grid, self.grid)]), None)[0].bounds

    def describe(self, x: float, y: float) -> str:
        if self.grid.crs is None:
            return f"column {math.floor(x):,}, row {math.floor(y):,}"
        east, north = self.grid.transform @ (x, y)
        return describe_place(east, north, self.grid.crs)

    def pixel_metres(self, x: float, y: float) -> float | None:
        size = grids.pixel_metres(grids.window(self.grid, int(x), int(y), 1, 1))
        return size[0] if size else None


def tile_box(zoom: int, column: int, row: int) -> Box:
    side = TILE * 2.0**-zoom
    return column * side, row * side, (column + 1) * side, (row + 1) * side


def touching(boxes: np.ndarray, box: Box) -> np.ndarray:
    """The numbers of those of [4, boxes] that do."""
    left, top, right, bottom = box
    return np.flatnonzero((boxes[0] <= right) & (boxes[2] >= left) & (boxes[1] <= bottom) & (boxes[3] >= top))


def _square_on_the_ground(grid: GeoBox) -> GeoBox:
    """Pixels in degrees are not. The longer side is cut finer, so that no detail is lost."""
    across, down = grids.pixel_metres(grid) or (1, 1)
    if math.isclose(across, down, rel_tol=0.02):
        return grid
    side = min(across, down)
    return grid.zoom_to((round(grid.height * down / side), round(grid.width * across / side)))
