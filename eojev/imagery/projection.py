"""Geometry from one CRS to another.

odc-geo's `Geometry.to_crs` takes one shape at a time, and over twenty times as long to split one at the antimeridian.
"""

import functools

import numpy as np
import pyproj
import rasterio.crs
import rasterio.warp
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError

# A longer straight edge in one CRS is a curve in another.
LONGEST_EDGE_DEGREES, LONGEST_EDGE_METRES = 0.05, 5000
REACH_MARGIN = 0.1  # of a grid's size
WIDEST_IN_ANY_PROJECTION = 60  # degrees


def crs_of(gdal_crs: rasterio.crs.CRS) -> CRS:
    """Its `str` is GDAL's own text, which manifests and fingerprints hold."""
    return CRS(gdal_crs.to_wkt())


WGS84 = crs_of(rasterio.crs.CRS.from_epsg(4326))


def is_on_earth(crs: CRS | None) -> bool:
    """A survey's local grid is not."""
    return crs is not None and (crs.projected or crs.geographic)


def for_gdal(crs: CRS | None) -> rasterio.crs.CRS | None:
    return None if crs is None else _parsed_by_gdal(str(crs))


def transformer(source: CRS | str, target: CRS | str) -> pyproj.Transformer:
    return _transformer(str(source), str(target))


def reproject(
    geometries: shapely.Geometry | np.ndarray,
    source: CRS | str,
    target: CRS | str,
    near_longitude: float | None = None,
) -> np.ndarray:
    """With `near_longitude`, longitudes are kept within half a turn of it, also past 180 degrees."""

    def move(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xs, ys = transformer(source, target).transform(xs, ys)
        if near_longitude is None:
            return xs, ys
        with np.errstate(invalid="ignore"):
            return xs - 360 * np.round((xs - near_longitude) / 360), ys

    return shapely.transform(geometries, move, interleaved=False)


def densified(geometries: shapely.Geometry | np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    """With enough points on their edges to keep their course in `target`."""
    if source == target or (source.geographic and target.geographic):
        return geometries
    unit = source.proj.axis_info[0].unit_conversion_factor
    return shapely.segmentize(geometries, LONGEST_EDGE_DEGREES if source.geographic else LONGEST_EDGE_METRES / unit)


def reach_of(grid: GeoBox, crs: CRS) -> shapely.Geometry | None:
    """Boxes in `crs` that hold all of `grid` with some room, or None if it does not fit in that CRS."""
    assert grid.crs is not None
    west, south, east, north = grid.boundingbox
    if grid.crs.geographic and not crs.geographic and east - west > WIDEST_IN_ANY_PROJECTION:
        return None
    if grid.crs != crs:
        west, south, east, north = transformer(grid.crs, crs).transform_bounds(west, south, east, north, 64)
    if not np.isfinite([west, south, east, north]).all():
        return None
    crosses_the_antimeridian = east < west
    east += 360 * crosses_the_antimeridian
    margin = REACH_MARGIN * max(east - west, north - south)
    # Longitudes may be given from 0 to 360, and a grid may go on past 180.
    turns = np.array([-360, 0, 360] if crs.geographic else [0])
    return shapely.union_all(shapely.box(west - margin + turns, south - margin, east + margin + turns, north + margin))


def mended(geometries: np.ndarray) -> np.ndarray:
    """Reprojected geometries made valid, with None for those that have no place in their new CRS."""
    has_a_place = np.isfinite(shapely.bounds(geometries)).all(1)
    return shapely.make_valid(np.where(has_a_place, geometries, np.array(None)))


def in_degrees(geometry: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """In WGS 84, split where it crosses the antimeridian."""
    return shapely.geometry.shape(rasterio.warp.transform_geom(for_gdal(crs), for_gdal(WGS84), geometry))


@functools.lru_cache(maxsize=256)
def _parsed_by_gdal(text: str) -> rasterio.crs.CRS:
    return rasterio.crs.CRS.from_user_input(text)


# odc-geo keys its own cache of these by object ids, which reader threads can leave stale.
@functools.lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        names = " to ".join(pyproj.CRS(crs).name for crs in (source, target))
        raise InputError(f"nothing leads from the CRS {names}; a local grid has no place on the Earth") from None
