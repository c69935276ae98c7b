"""The plane that a zoomable map is drawn on, and pictures placed on it."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox
from PIL import Image

from eojev.core.errors import InputError
from eojev.export.pages import data_url
from eojev.imagery import grids
from eojev.imagery.projection import is_on_earth, reproject
from eojev.store.manifest import Manifest

WEB_MERCATOR = CRS("EPSG:3857")
LONGEST_LOSSLESS_SIDE = 600
SHORTEST_WARPED_SIDE = 1200  # Coarse cells are enlarged as they are warped, so that their edges stay in place.


class Sheets(NamedTuple):
    """A sheet is all that a map shows at once: one date, or a scene that has no place."""

    titles: list[str]
    of_scene: list[int]

    @classmethod
    def of(cls, run: Manifest) -> "Sheets":
        own = [scene.title if scene.date or not run.crs else "" for scene in run.scenes]
        titles = sorted(set(own)) if run.dates else list(dict.fromkeys(own)) or [""]
        return cls(titles, list(map(titles.index, own)))


class MapFrame(NamedTuple):
    """The scenes' own grid wherever that will do, since then nothing is resampled."""

    crs: CRS | None
    metres: tuple[float, float] | None = None  # in one unit of x and of y

    @classmethod
    def of(cls, run: Manifest, *, has_base_map: bool) -> "MapFrame":
        if has_base_map and not (run.crs and is_on_earth(CRS(run.crs))):
            raise InputError("the run has no place on the Earth, so no base map fits under it")
        if not (run.scenes or run.crs):
            raise InputError("the run's images have no place on a map; `plot` counts their answers")
        if has_base_map or len({scene.grid.crs for scene in run.scenes}) != 1:
            return cls(WEB_MERCATOR)
        grid = run.scenes[0].grid.to_geobox()
        size = grids.pixel_metres(grid)
        return cls(grid.crs, size and (size[0] / grid.transform.a, size[1] / -grid.transform.e))

    @property
    def is_web_mercator(self) -> bool:
        return self.crs is WEB_MERCATOR

    def placed(self, shapes: np.ndarray, crs: str | None) -> np.ndarray:
        if self.is_web_mercator and crs:
            shapes = reproject(shapes, crs, WEB_MERCATOR)
        return shapely.transform(shapes, lambda points: (points * (self.metres or 1)).round(2))

    def overlay(self, rgba: np.ndarray, grid: GeoBox, *, is_photo: bool) -> dict[str, Any]:
        """An image and its bounds. `rgba` is 8-bit."""
        if self.is_web_mercator and grid.crs != WEB_MERCATOR:
            target = grid.to_crs(WEB_MERCATOR)
            target = target.zoom_to(max(*target.shape, SHORTEST_WARPED_SIDE))
            rgba, grid = grids.resampled_picture(rgba, grid, target), target
        is_large_photo = is_photo and max(grid.shape) > LONGEST_LOSSLESS_SIDE
        url = data_url(Image.fromarray(rgba), "webp" if is_large_photo else "png")
        (outline,) = self.placed(np.array([grids.outline(grid)]), None)
        return {"url": url, "box": outline.bounds}
