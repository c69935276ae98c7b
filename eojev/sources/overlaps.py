"""Scenes of one run that show the same ground."""

from collections.abc import Sequence

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eojev.imagery import grids
from eojev.imagery.projection import in_degrees, is_on_earth

Dates = tuple[str | None, ...]  # of a scene's views

# Neighbours in a mosaic share less than this of the smaller one, also when they are from different days.
MOST_SHARED_IN_A_MOSAIC = 0.5


class Overlaps:
    def __init__(self, scene_grids: Sequence[GeoBox], dates: Sequence[Dates]) -> None:
        self._dates = dates
        has_one_crs = len({str(grid.crs) for grid in scene_grids}) == 1
        self._outlines = np.array([_outline(grid, has_one_crs) for grid in scene_grids], object)
        self._tree = shapely.STRtree(self._outlines)

    def earlier_in_its_mosaic(self, scene: int) -> list[int]:
        """The scenes before it that share ground with it. That ground is theirs to count."""
        return [other for other, is_another_date in self._earlier(scene) if not is_another_date]

    def has_a_mosaic(self) -> bool:
        return any(self.earlier_in_its_mosaic(scene) for scene in range(len(self._dates)))

    def two_dates_of_one_ground(self) -> tuple[int, int] | None:
        if len(set(self._dates)) == 1:
            return None
        for scene in range(len(self._dates)):
            for other, is_another_date in self._earlier(scene):
                if is_another_date:
                    return other, scene
        return None

    def _earlier(self, scene: int) -> list[tuple[int, bool]]:
        """Each scene before it that overlaps it, and whether that is another date of the same ground."""
        outline = self._outlines[scene]
        others = np.sort(self._tree.query(outline))
        others = others[others < scene]
        if not len(others):
            return []
        shared = shapely.area(shapely.intersection(self._outlines[others], outline))
        shares = shared / np.minimum(shapely.area(self._outlines[others]), outline.area)
        return [
            (other, share > MOST_SHARED_IN_A_MOSAIC and self._differ_in_date(other, scene))
            for other, share in zip(others.tolist(), shares.tolist(), strict=True)
            if share > grids.PIXEL_TOLERANCE
        ]

    def _differ_in_date(self, one: int, other: int) -> bool:
        return any(self._dates[one]) and any(self._dates[other]) and self._dates[one] != self._dates[other]


def _outline(grid: GeoBox, in_its_own_crs: bool) -> shapely.Geometry | None:
    """None for a scene that is nowhere on Earth."""
    if grid.crs is None or not is_on_earth(grid.crs):
        return None
    outline = grids.outline(grid)
    if in_its_own_crs:
        return outline
    return shapely.make_valid(in_degrees(outline.segmentize(outline.length / 32), grid.crs))
