"""North-up pixel grids, and their size on the ground."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyproj
import rasterio.warp
import shapely
from affine import Affine
from rasterio.crs import CRS

WGS84 = CRS.from_epsg(4326)
PIXEL_TRANSFORM = Affine(1, 0, 0, 0, -1, 0)  # for images that are nowhere on Earth
_ELLIPSOID = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class Grid:
    crs: CRS | None
    transform: Affine
    width: int
    height: int

    @classmethod
    def covering(cls, crs: CRS | None, transform: Affine, width: int, height: int) -> "Grid":
        """The north-up grid around a raster that may be south-up or rotated, at its resolution."""
        if crs is None:
            return cls(None, PIXEL_TRANSFORM, width, height)
        if transform.b == transform.d == 0 and transform.a > 0 > transform.e:
            return cls(crs, transform, width, height)
        xs, ys = transform @ (np.array([0, width, 0, width]), np.array([0, 0, height, height]))
        steps = math.hypot(transform.a, transform.d), math.hypot(transform.b, transform.e)
        x_step, y_step = steps if abs(transform.a) >= abs(transform.b) else steps[::-1]
        size = (math.ceil(np.ptp(xs) / x_step - 1e-6), math.ceil(np.ptp(ys) / y_step - 1e-6))
        return cls(crs, Affine(x_step, 0, float(xs.min()), 0, -y_step, float(ys.max())), *size)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Grid":
        crs = CRS.from_wkt(stored["crs"]) if stored["crs"] else None
        return cls(crs, Affine(*stored["transform"]), stored["width"], stored["height"])

    def to_json(self) -> dict[str, Any]:
        crs = self.crs.to_wkt() if self.crs else None
        return {"crs": crs, "transform": list(self.transform)[:6], "width": self.width, "height": self.height}

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        t = self.transform
        return t.c, t.f + t.e * self.height, t.c + t.a * self.width, t.f

    def footprint(self) -> shapely.Polygon:
        return shapely.box(*self.bounds)

    def window(self, col: int, row: int, width: int, height: int) -> "Grid":
        """May reach past the edges."""
        return Grid(self.crs, self.transform @ Affine.translation(col, row), width, height)

    def pixel_bounds(self, bounds: Any) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the whole pixels that cover `bounds`, cut to this grid."""
        west, south, east, north = bounds
        (left, top), (right, bottom) = ~self.transform @ (west, north), ~self.transform @ (east, south)
        cols = np.clip([np.floor(left + 1e-6), np.ceil(right - 1e-6)], 0, self.width)
        rows = np.clip([np.floor(top + 1e-6), np.ceil(bottom - 1e-6)], 0, self.height)
        return int(cols[0]), int(rows[0]), int(cols[1]), int(rows[1])

    def cropped_to(self, bounds: Any) -> "Grid":
        left, top, right, bottom = self.pixel_bounds(bounds)
        return self.window(left, top, max(1, right - left), max(1, bottom - top))

    def shrunk_to(self, longest_side: int) -> "Grid":
        """The same ground in fewer pixels."""
        share = longest_side / max(self.width, self.height)
        if share >= 1:
            return self
        width, height = max(1, round(self.width * share)), max(1, round(self.height * share))
        transform = self.transform @ Affine.scale(self.width / width, self.height / height)
        return replace(self, transform=transform, width=width, height=height)

    def pixel_metres(self) -> tuple[float, float] | None:
        """The ground size of the central pixel, across and down."""
        to_degrees, metres_per_unit = _measures(self.crs) if self.crs else (None, None)
        if to_degrees is None:
            return None
        t = self.transform
        x, y = t.c + t.a * self.width / 2, t.f + t.e * self.height / 2
        lons, lats = to_degrees.transform([x - t.a / 2, x + t.a / 2, x, x], [y, y, y - t.e / 2, y + t.e / 2])
        across, down = _ELLIPSOID.inv(lons[::2], lats[::2], lons[1::2], lats[1::2])[2]
        if not across * down > 0:
            return None
        # In UTM a 10 m pixel is 10 m. In degrees or Web Mercator the units say little about the ground.
        if metres_per_unit and math.isclose(across * down, -t.a * t.e * metres_per_unit**2, rel_tol=0.01):
            return t.a * metres_per_unit, -t.e * metres_per_unit
        return across, down

    def project(self, geometries: Any, crs: Any) -> Any:
        """Geometries of another CRS in this one, on this grid's side of the antimeridian."""
        assert self.crs is not None
        transformer = _transformer(CRS.from_user_input(crs).to_wkt(), self.crs.to_wkt())
        centre, wraps = (self.bounds[0] + self.bounds[2]) / 2, self.crs.is_geographic

        def move(points: np.ndarray) -> np.ndarray:
            xs, ys = transformer.transform(points[:, 0], points[:, 1])
            with np.errstate(invalid="ignore"):
                return np.column_stack([xs - 360 * np.round((xs - centre) / 360) if wraps else xs, ys])

        if wraps and self.bounds[0] >= -180 and self.bounds[2] <= 180 and CRS.from_user_input(crs).is_geographic:
            wraps = False  # Nothing is past the antimeridian, and a very wide polygon must stay whole.
        return shapely.transform(geometries, move)

    def footprint_on(self, other: "Grid") -> shapely.Polygon:
        """This grid's outline in the CRS of `other`."""
        if self.crs == other.crs:
            return self.footprint()
        return other.project(self.footprint().segmentize(self.footprint().length / 32), self.crs)


def reproject(geometries: np.ndarray, source: str, target: str) -> np.ndarray:
    """None for those that have no place in `target`."""
    moved = shapely.transform(geometries, _transformer(source, target).transform, interleaved=False)
    return np.where(np.isfinite(shapely.bounds(moved)).all(1), moved, np.array(None))


def in_degrees(geometry: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """In WGS 84, split where it crosses the antimeridian."""
    return shapely.geometry.shape(rasterio.warp.transform_geom(crs, WGS84, geometry))


@functools.lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@functools.lru_cache(maxsize=256)
def _measures(crs: CRS) -> tuple[pyproj.Transformer | None, float | None]:
    if not (crs.is_projected or crs.is_geographic):
        return None, None
    return _transformer(crs.to_wkt(), WGS84.to_wkt()), crs.linear_units_factor[1] if crs.is_projected else None
