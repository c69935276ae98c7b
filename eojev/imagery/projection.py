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


def crs_of(gdal_crs: rasterio.crs.CRS) -> CRS:
    """Its `str` is GDAL's own text, which manifests and fingerprints hold."""
    return CRS(gdal_crs.to_wkt())


WGS84 = crs_of(rasterio.crs.CRS.from_epsg(4326))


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
    return pyproj.Transformer.from_crs(source, target, always_xy=True)
