"""Scenes of one run that show the same ground."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.projection import in_degrees, is_on_earth

# Neighbours in a mosaic share less than this of the smaller one, also when they are from different days.
MOST_SHARED_IN_A_MOSAIC = 0.5
NEARLY_ALL = 0.9


class Extent(NamedTuple):
    """Where and when a scene is."""

    name: str
    grid: GeoBox
    dates: tuple[str | None, ...]  # of its views

    @property
    def time(self) -> tuple[str | None, ...]:
        """Its dates or else any year in its name, with a month. Empty if it has neither."""
        return (
            self.dates if any(self.dates) else tuple(re.findall(r"(?<!\d)(?:19|20)\d\d(?:[-_]?\d\d)?(?!\d)", self.name))
        )


class _Overlap(NamedTuple):
    scene: int
    is_another_date: bool
    may_be_another_date: bool  # It has the same extent, and nothing says when one of the two was taken.


class Overlaps:
    def __init__(self, scenes: Sequence[Extent]) -> None:
        self._scenes = scenes
        self._times = [scene.time for scene in scenes]
        has_one_crs = len({str(scene.grid.crs) for scene in scenes}) == 1
        self._outlines = np.array([_outline(scene.grid, has_one_crs) for scene in scenes], object)
        self._tree = shapely.STRtree(self._outlines)

    def earlier_in_its_mosaic(self, scene: int) -> list[int]:
        """The scenes before it that share ground with it. That ground is theirs to count."""
        return [other.scene for other in self._earlier(scene) if not other.is_another_date]

    def has_a_mosaic(self) -> bool:
        return any(self.earlier_in_its_mosaic(scene) for scene in range(len(self._scenes)))

    def refuse_two_dates(self, remedy: str) -> None:
        for number, scene in enumerate(self._scenes):
            for other in self._earlier(number):
                pair = f"{self._scenes[other.scene].name} and {scene.name}"
                if other.is_another_date:
                    raise InputError(f"{pair} are two dates of the same ground. {remedy}")
                if other.may_be_another_date:
                    raise InputError(
                        f"{pair} cover the same ground, and may be two dates of it. {remedy}. "
                        "If they are one mosaic, put its date in both names, such as a_20230601.tif"
                    )

    def _earlier(self, scene: int) -> list[_Overlap]:
        outline = self._outlines[scene]
        others = np.sort(self._tree.query(outline))
        others = others[others < scene]
        shared_areas = shapely.area(shapely.intersection(self._outlines[others], outline))
        found = []
        for other, shared, area in zip(others, shared_areas, shapely.area(self._outlines[others]), strict=True):
            smaller, larger = sorted([area, outline.area])
            if shared > grids.PIXEL_TOLERANCE * smaller:
                are_dated = bool(self._times[other] and self._times[scene])
                differ = are_dated and self._times[other] != self._times[scene]
                is_another_date = differ and shared > MOST_SHARED_IN_A_MOSAIC * smaller
                found.append(_Overlap(int(other), is_another_date, not are_dated and shared > NEARLY_ALL * larger))
        return found


def _outline(grid: GeoBox, in_its_own_crs: bool) -> shapely.Geometry | None:
    """None for a scene that is nowhere on Earth."""
    if grid.crs is None or not is_on_earth(grid.crs):
        return None
    outline = grids.outline(grid)
    if in_its_own_crs:
        return outline
    return shapely.make_valid(in_degrees(outline.segmentize(outline.length / 32), grid.crs))
