"""North-up pixel grids, which are odc-geo's `GeoBox`es, and their size on the ground."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import pyproj
import rasterio.crs
import rasterio.warp
import shapely
from affine import Affine
from odc.geo import CRS, resxy_
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling

from eojev.imagery.projection import WGS84, for_gdal, is_on_earth, reproject, transformer

Bounds = Sequence[float] | np.ndarray  # west, south, east and north

PIXEL_TRANSFORM = Affine(1, 0, 0, 0, -1, 0)  # for images that are nowhere on Earth
PIXEL_TOLERANCE = 1e-6
LONGEST_EVEN_SIDE = 20_000  # metres, over which the size of a pixel hardly changes
SAME_SCALE_OVER = 5_000  # in the units of a projection
PIXELS_MEASURED = 2_000
FITTED_DIGITS = 8  # past those of a pixel's size
_PIXEL_CRS = rasterio.crs.CRS.from_epsg(3857)  # The warper needs one, even between two grids that have none.
_ELLIPSOID = pyproj.Geod(ellps="WGS84")


def north_up(stored: GeoBox) -> GeoBox:
    """The grid around a raster that may be south-up or rotated, at its resolution."""
    t = stored.transform
    if t.b == t.d == 0 and t.a > 0 > t.e:
        return stored
    across, down = math.hypot(t.a, t.d), math.hypot(t.b, t.e)
    if abs(t.a) < abs(t.b):  # Its rows run more from north to south than from west to east.
        across, down = down, across
    return GeoBox.from_bbox(stored.boundingbox, resolution=resxy_(across, -down), tight=True, tol=PIXEL_TOLERANCE)


def rounded(fitted: Affine) -> Affine:
    """A fit's rounding errors would make a north-up raster a turned one, or move it off its neighbours' pixels."""
    decimals = FITTED_DIGITS - round(math.log10(abs(fitted.determinant)) / 2)
    return Affine(*np.round(fitted[:6], decimals).tolist())


def window(grid: GeoBox, col: int, row: int, width: int, height: int) -> GeoBox:
    """May reach past the edges."""
    return GeoBox((height, width), grid.transform @ Affine.translation(col, row), grid.crs)


def pixel_bounds(grid: GeoBox, bounds: Bounds) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the whole pixels that cover `bounds`, cut to the grid."""
    west, south, east, north = bounds
    left, top = grid.wld2pix(west, north)
    right, bottom = grid.wld2pix(east, south)
    cols = np.clip([np.floor(left + PIXEL_TOLERANCE), np.ceil(right - PIXEL_TOLERANCE)], 0, grid.width)
    rows = np.clip([np.floor(top + PIXEL_TOLERANCE), np.ceil(bottom - PIXEL_TOLERANCE)], 0, grid.height)
    return int(cols[0]), int(rows[0]), int(cols[1]), int(rows[1])


def cropped_to(grid: GeoBox, bounds: Bounds) -> GeoBox:
    left, top, right, bottom = pixel_bounds(grid, bounds)
    return window(grid, left, top, max(1, right - left), max(1, bottom - top))


def around(grid: GeoBox, geometries: np.ndarray) -> GeoBox:
    """The part of `grid` that shows `geometries` with some room."""
    if shapely.is_missing(geometries).all():
        return grid
    bounds = shapely.total_bounds(geometries)
    if not np.isfinite(bounds).all():
        return grid
    longest_side = max(bounds[2:] - bounds[:2])
    room = max(0.05 * longest_side, 32 * grid.transform.a)
    return cropped_to(grid, bounds + room * np.array([-1, -1, 1, 1]))


def of_extent(geometries: np.ndarray, crs: CRS) -> GeoBox:
    """One pixel that covers them all, even if they are a single point."""
    west, south, east, north = shapely.total_bounds(geometries)
    room = 1e-5 if crs.geographic else 1
    transform = Affine(east - west + 2 * room, 0, west - room, 0, south - north - 2 * room, north + room)
    return GeoBox((1, 1), transform, crs)


def shrunk_to(grid: GeoBox, longest_side: int) -> GeoBox:
    """The same ground in fewer pixels."""
    share = longest_side / max(grid.shape)
    if share >= 1:
        return grid
    return grid.zoom_to((max(1, round(grid.height * share)), max(1, round(grid.width * share))))


def resampled(values: np.ndarray, own: GeoBox, grid: GeoBox, *, blend: bool = False) -> np.ndarray:
    """[bands, height, width] of float32 from its `own` grid onto another, with NaN for no data."""
    if own == grid:
        return values
    out = np.full((len(values), *grid.shape.yx), np.nan, np.float32)
    rasterio.warp.reproject(
        np.ascontiguousarray(values),
        out,
        src_crs=for_gdal(own.crs) or _PIXEL_CRS,
        src_transform=own.transform,
        dst_crs=for_gdal(grid.crs) or _PIXEL_CRS,
        dst_transform=grid.transform,
        src_nodata=np.nan,
        dst_nodata=np.nan,
        resampling=Resampling.bilinear if blend else Resampling.nearest,
    )
    return out


def resampled_picture(rgba: np.ndarray, own: GeoBox, grid: GeoBox, *, blend: bool = False) -> np.ndarray:
    """[height, width, 4] of uint8, clear where `own` does not reach."""
    values = resampled(rgba.transpose(2, 0, 1).astype(np.float32), own, grid, blend=blend)
    return np.nan_to_num(values).astype(np.uint8).transpose(1, 2, 0)


def outline(grid: GeoBox) -> shapely.Polygon:
    return shapely.box(*grid.boundingbox)


def outline_on(grid: GeoBox, other: GeoBox) -> shapely.Polygon:
    """The outline of `grid` in the CRS of `other`."""
    own = outline(grid)
    if grid.crs is None or grid.crs == other.crs:
        return own
    return placed_on(other, own.segmentize(own.length / 32), grid.crs)


def placed_on(grid: GeoBox, geometries: shapely.Geometry | np.ndarray, crs: CRS | str) -> np.ndarray:
    """Geometries of `crs` in that of `grid`, on the grid's side of the antimeridian."""
    assert grid.crs is not None
    if not is_on_earth(grid.crs) and grid.crs == crs:
        return geometries
    if not grid.crs.geographic:
        return reproject(geometries, crs, grid.crs)
    west, _, east, _ = grid.boundingbox
    if west >= -180 and east <= 180 and CRS(crs).geographic:
        # Nothing is past the antimeridian, and a very wide polygon must stay whole.
        return reproject(geometries, crs, grid.crs)
    return reproject(geometries, crs, grid.crs, near_longitude=(west + east) / 2)


def pixel_metres(grid: GeoBox) -> tuple[float, float] | None:
    """The ground size of the central pixel, across and down. Their product is its area."""
    if grid.crs is None or not is_on_earth(grid.crs):
        return None
    t = grid.transform
    x, y = t @ (grid.width / 2, grid.height / 2)
    if grid.crs.projected:
        # Chips close together share the answer, which takes as long to find as a small chip takes to read.
        near = [round(value / SAME_SCALE_OVER) * SAME_SCALE_OVER for value in (x, y)]
        if nominal := _nominal_size(str(grid.crs), t.a, -t.e, *near):
            return nominal
    (across,), (down,) = _pixel_sizes(str(grid.crs), t.a, -t.e, np.array([x]), np.array([y]))
    return (float(across), float(down)) if across * down > 0 else None


@functools.lru_cache(maxsize=4096)
def _nominal_size(crs: str, width: float, height: float, x: float, y: float) -> tuple[float, float] | None:
    """In UTM a 10 m pixel is 10 m. In Web Mercator the units say little about the ground, and this is None."""
    unit = CRS(crs).proj.axis_info[0].unit_conversion_factor
    (across,), (down,) = _pixel_sizes(crs, width, height, np.array([x]), np.array([y]))
    is_true = math.isclose(across * down, width * height * unit**2, rel_tol=0.01)
    return (width * unit, height * unit) if is_true else None


def mean_pixel_area(grid: GeoBox, counted: np.ndarray, central: tuple[float, float] | None = None) -> float | None:
    """In square metres, of the pixels that `counted` marks. `central` is `pixel_metres(grid)`, where it is at hand."""
    size = central or pixel_metres(grid)
    if size and max(size) * max(grid.shape) <= LONGEST_EVEN_SIDE:
        return math.prod(size)
    if not is_on_earth(grid.crs):
        return math.prod(size) if size else None
    rows, cols = np.nonzero(counted)
    if not len(rows):
        return 0.0
    picked = np.linspace(0, len(rows) - 1, min(len(rows), PIXELS_MEASURED)).astype(int)
    t = grid.transform
    across, down = _pixel_sizes(str(grid.crs), t.a, -t.e, *t @ (cols[picked] + 0.5, rows[picked] + 0.5))
    mean = float(np.nan_to_num(across * down).mean())  # The corners of a world map are not on the Earth.
    return math.prod(size) if size and math.isclose(mean, math.prod(size), rel_tol=0.002) else mean


def _pixel_sizes(
    crs: str, width: float, height: float, xs: np.ndarray, ys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Across and down, of pixels around these places. Down is at right angles to across, since a CRS may shear."""
    longitudes, latitudes = transformer(crs, WGS84).transform(
        np.array([xs - width / 2, xs, xs + width / 2, xs]), np.array([ys, ys + height / 2, ys, ys - height / 2])
    )
    bearings, _, (across, along) = _ELLIPSOID.inv(longitudes[:2], latitudes[:2], longitudes[2:], latitudes[2:])
    return across, along * np.abs(np.sin(np.radians(bearings[0] - bearings[1])))


def side_metres(grid: GeoBox, size: tuple[int, int]) -> float | None:
    """The side of a square with as much ground as `size` pixels of the grid, across and down."""
    pixel = pixel_metres(grid)
    return math.sqrt(math.prod(size) * math.prod(pixel)) if pixel else None
