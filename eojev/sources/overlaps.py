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
WIDEST_GAP_IN_A_SITE = 0.1  # of a scene's side
_YEAR_MONTH_AND_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_.]?(\d\d)(?:[-_.](\d\d))?)?(?!\d)")


class Extent(NamedTuple):
    """Where and when a scene is."""

    name: str
    grid: GeoBox
    dates: tuple[str | None, ...]  # of its views

    @property
    def time(self) -> tuple[str | None, ...]:
        """Its dates or else any year in its name, with a month and a day. Empty if it has neither."""
        if any(self.dates):
            return self.dates
        return tuple("-".join(filter(None, found)) for found in _YEAR_MONTH_AND_DAY.findall(self.name))

    @property
    def has_a_day(self) -> bool:
        return any(self.dates) or any(str(each).count("-") == 2 for each in self.time)

    @property
    def date(self) -> str | None:
        """As one text that sorts."""
        return " ".join(dict.fromkeys(filter(None, self.time))) or None


class _Overlap(NamedTuple):
    scene: int
    is_another_date: bool
    may_be_another_date: bool  # It has the same extent, and nothing says on which day one of the two was taken.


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

    def has_two_dates(self) -> bool:
        """Of some ground. Scenes with no place are that only if all are of one size, and each has a date of its own."""
        if len(set(filter(None, self._times))) < 2:
            return False
        if shapely.is_missing(self._outlines).all():
            dates = {scene.dates for scene in self._scenes if any(scene.dates)}
            return len(dates) == len(self._scenes) and len({scene.grid for scene in self._scenes}) == 1
        return any(other.is_another_date for scene in range(len(self._scenes)) for other in self._earlier(scene))

    def refuse_unclear_dates(self) -> None:
        for number, scene in enumerate(self._scenes):
            for other in self._earlier(number):
                if other.may_be_another_date:
                    raise InputError(
                        f"{self._scenes[other.scene].name} and {scene.name} cover the same ground, and may be two "
                        "dates of it. Put each one's date in its name, such as a_20230601.tif, or name them to show "
                        "both (pre=a.tif post=b.tif)"
                    )

    def refuse_several_times(self) -> None:
        """For what joins the scenes of a run that does not go through time."""
        if self.has_two_dates():
            raise InputError(
                "the run has two dates of one ground on grids of their own; run them again in a new folder"
            )
        self.refuse_unclear_dates()

    def sites(self) -> list[list[int]]:
        """The scenes in groups that lie apart, so that no grid spans the empty ground between two."""
        from scipy import sparse  # It is slow to import.

        if shapely.is_missing(self._outlines).all():
            return [list(range(len(self._scenes)))]
        gaps = WIDEST_GAP_IN_A_SITE * np.sqrt(shapely.area(self._outlines))
        near = self._tree.query(self._outlines, "dwithin", distance=np.nan_to_num(gaps))
        graph = sparse.coo_array((np.ones(near.shape[1]), tuple(near)), shape=(len(self._scenes),) * 2)
        count, site_of = sparse.csgraph.connected_components(graph, directed=False)
        return [np.flatnonzero(site_of == site).tolist() for site in range(count)]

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
                is_settled = differ or (self._scenes[other].has_a_day and self._scenes[scene].has_a_day)
                found.append(_Overlap(int(other), is_another_date, not is_settled and shared > NEARLY_ALL * larger))
        return found


def are_the_same_ground(one: shapely.Geometry, other: shapely.Geometry) -> bool:
    """And not neighbours."""
    return one.intersection(other).area > MOST_SHARED_IN_A_MOSAIC * min(one.area, other.area)


def _outline(grid: GeoBox, in_its_own_crs: bool) -> shapely.Geometry | None:
    """None for a scene that is nowhere on Earth."""
    if grid.crs is None or not is_on_earth(grid.crs):
        return None
    outline = grids.outline(grid)
    if in_its_own_crs:
        return outline
    return shapely.make_valid(in_degrees(outline.segmentize(outline.length / 32), grid.crs))
