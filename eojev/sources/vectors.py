"""Geometries with their attributes, and how they come to lie on a grid in another CRS."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyproj
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.projection import densified, mended, reach_of
from eojev.sources.attributes import distinct_ids

EDGES_ACROSS_A_GRID = 64


@dataclass(frozen=True)
class Vectors:
    name: str
    crs: str
    geometries: np.ndarray  # made valid; None where missing, empty or unreadable
    attributes: pa.Table
    feature_ids: pa.ChunkedArray | None = None
    parsed_attributes: pa.Table | None = None  # as GDAL gives them by default. Stored fingerprints are of these.

    def ids(self) -> list[str]:
        """The `id` attribute or the format's own ids if they tell the features apart, else their numbers from 0."""
        numbers = [str(number) for number in range(len(self.geometries))]
        return distinct_ids(self.attributes, self.feature_ids) or numbers

    def fingerprint(self) -> str:
        shapes = b"".join(blob or b"-" for blob in shapely.to_wkb(self.geometries))
        attributes = self.attributes if self.parsed_attributes is None else self.parsed_attributes
        return short_digest(self.crs.encode() + shapes + str(attributes.to_pydict()).encode())

    def clipped_to(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the geometries that touch `grid`, and their parts in and around it, in its CRS.

        They are cut first, since a projection turns a polygon from far away into one that covers anything.
        """
        if grid.crs is None:
            raise InputError(f"{self.name} cannot be laid over imagery that has no CRS")
        reach = reach_of(grid, self._crs)
        if reach is None:
            numbers = np.flatnonzero(~shapely.is_missing(self.geometries))
            shapes = self.geometries[numbers]
        else:
            numbers = np.sort(self._tree.query(reach, predicate="intersects"))
            shapes = self._cut_to(reach, self.geometries[numbers], is_reprojected=self._crs != grid.crs)
        shapes = self._placed_on(grid, shapes)
        touches = shapely.intersects(shapes, grids.outline(grid))
        return numbers[touches], shapes[touches]

    def whole_on(self, grid: GeoBox, number: int) -> shapely.Geometry | None:
        """One geometry, uncut, in the CRS of `grid`. None if it has no place there."""
        return self._placed_on(grid, self.geometries[[number]])[0]

    def area_on(self, grid: GeoBox) -> shapely.Geometry:
        """All of them as one."""
        _, shapes = self.clipped_to(grid)
        return shapely.union_all(shapes)

    def nothing_overlaps(self, scene: str, grid: GeoBox) -> InputError:
        own = _extent(shapely.total_bounds(self.geometries), self.crs)
        imagery = _extent(grid.boundingbox, str(grid.crs))
        return InputError(
            f"nothing in {self.name} overlaps {scene}: it covers {own}, and the imagery {imagery}. "
            "Check its CRS and the order of its coordinates"
        )

    @cached_property
    def _crs(self) -> CRS:
        return CRS(self.crs)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.geometries)

    def _placed_on(self, grid: GeoBox, shapes: np.ndarray) -> np.ndarray:
        assert grid.crs is not None
        if self._crs == grid.crs and not grid.crs.geographic:
            return shapes
        return mended(grids.placed_on(grid, densified(shapes, self._crs, grid.crs), self._crs))

    @staticmethod
    def _cut_to(reach: shapely.Geometry, shapes: np.ndarray, is_reprojected: bool) -> np.ndarray:
        shapely.prepare(reach)
        goes_beyond = ~shapely.covers(reach, shapes)
        cut = shapely.intersection(shapes[goes_beyond], reach)
        _, south, _, north = reach.bounds
        shapes[goes_beyond] = shapely.segmentize(cut, (north - south) / EDGES_ACROSS_A_GRID) if is_reprojected else cut
        return shapes


def _extent(bounds: grids.Bounds, crs: str) -> str:
    numbers = ", ".join(f"{value:.6g}" for value in bounds)
    return f"{numbers} in {pyproj.CRS(crs).name}"
