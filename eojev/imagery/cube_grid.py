"""Where on Earth an xarray DataArray or Dataset lies, however its loader has recorded that."""

import logging

import numpy as np
import rasterio.crs
from affine import Affine
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.imagery.cube_axes import DEGREE_AXES, Cube, map_axes
from eojev.imagery.grids import PIXEL_TOLERANCE, PIXEL_TRANSFORM, rounded
from eojev.imagery.projection import WGS84, crs_of

log = logging.getLogger(__name__)


def north_up(cube: Cube) -> tuple[Cube, GeoBox]:
    """With the axes y and x last, as a file would hold them. No pixel is read or copied."""
    y, x = axes = map_axes(cube)
    for axis, size in cube.sizes.items():
        if not size:
            raise ImageError(f"the array is empty; a slice of {axis} must run in the order of its values")
    crs = _crs_of(cube, axes)
    cube = _sorted(cube, x, ascending=True)
    cube = _sorted(cube, y, ascending=crs is None and _counts_rows(cube, y))
    cube = cube.transpose(..., y, x)
    shape = cube.sizes[y], cube.sizes[x]
    if crs is None:
        return cube, GeoBox(shape, PIXEL_TRANSFORM, None)
    return cube, GeoBox(shape, _transform_of(cube, y, x), crs)


def _crs_of(cube: Cube, axes: tuple[str, str]) -> CRS | None:
    """As rioxarray, odc-geo, CF and stackstac record it."""
    variables = [cube, *cube.coords.values(), *getattr(cube, "data_vars", {}).values()]
    recorded = [each.attrs[key] for key in ("spatial_ref", "crs_wkt", "crs") for each in variables if key in each.attrs]
    if "epsg" in cube.coords:
        recorded.append(f"EPSG:{cube['epsg'].item()}")
    if not recorded:
        if "grid_mapping" in cube.attrs:
            log.warning('The array has lost the variable that holds its CRS. Open its file with decode_coords="all".')
        is_in_degrees = tuple(map(str.lower, axes)) in DEGREE_AXES and set(axes) <= set(cube.coords)
        return WGS84 if is_in_degrees else None
    try:
        return crs_of(rasterio.crs.CRS.from_user_input(recorded[0]))
    except rasterio.errors.CRSError:
        raise ImageError(f"the array has an unknown CRS ({str(recorded[0])[:60]})") from None


def _sorted(cube: Cube, axis: str, *, ascending: bool) -> Cube:
    if axis not in cube.coords:
        return cube
    steps = np.diff(cube[axis].to_numpy().astype(float)) * (1 if ascending else -1)
    if (steps > 0).all():
        return cube
    if (steps < 0).all():
        return cube.isel({axis: slice(None, None, -1)})
    return cube.sortby(axis, ascending=ascending)


def _recorded_transform(cube: Cube) -> Affine | None:
    """Of the file that it came from. It may have been cut or thinned out since."""
    for coordinate in cube.coords.values():
        if "GeoTransform" in coordinate.attrs:
            return Affine.from_gdal(*map(float, coordinate.attrs["GeoTransform"].split()))
    transform = cube.attrs.get("transform")
    return Affine(*transform[:6]) if isinstance(transform, Affine | tuple | list) else None


def _counts_rows(cube: Cube, y: str) -> bool:
    """Whether y goes down the picture, as people and rioxarray number the rows of one that has no place."""
    if recorded := _recorded_transform(cube):
        return recorded.e > 0
    rows = cube[y].to_numpy()
    return np.array_equal(np.floor(rows), np.arange(len(rows)))


def _transform_of(cube: Cube, y: str, x: str) -> Affine:
    recorded = _recorded_transform(cube)
    if y not in cube.coords or x not in cube.coords:
        if "xc" in cube.coords and "yc" in cube.coords:
            return _through_centres(cube["xc"].to_numpy(), cube["yc"].to_numpy())
        raise ImageError(f"the array has a CRS, but no coordinates along {y} and {x}; load it with them")
    first_x, width = _start_and_step(cube, x, recorded and abs(recorded.a))
    first_y, height = _start_and_step(cube, y, recorded and -abs(recorded.e))
    transform = Affine(width, 0, first_x, 0, height, first_y) @ Affine.translation(-0.5, -0.5)
    is_from_stackstac = "epsg" in cube.coords or "spec" in cube.attrs
    if is_from_stackstac:
        transform = _corrected_for_corners(transform, recorded)
    return _as_recorded(transform, recorded) or rounded(transform)


def _as_recorded(fitted: Affine, recorded: Affine | None) -> Affine | None:
    """The same to the last digit, if it has the recorded pixels."""
    if recorded is None:
        return None
    in_pixels = ~recorded @ fitted
    shift = Affine.translation(round(in_pixels.c), round(in_pixels.f))
    return recorded @ shift if in_pixels.almost_equals(shift, PIXEL_TOLERANCE) else None


def _start_and_step(cube: Cube, axis: str, recorded_step: float | None) -> tuple[float, float]:
    places = cube[axis].to_numpy().astype(float)
    step = (places[-1] - places[0]) / (len(places) - 1) if len(places) > 1 else recorded_step
    # Coordinates in float32 can be off by a good part of a pixel.
    if not step or np.abs(np.diff(places) - step).max(initial=0) > abs(step) / 3:
        raise ImageError(f"the array is not evenly spaced along {axis}; resample it onto a regular grid")
    return places[0], step


def _corrected_for_corners(fitted: Affine, recorded: Affine | None) -> Affine:
    """By default stackstac gives the top left corner of each pixel, which `fitted` has taken for its centre.

    The error is half of a pixel as it was loaded, also after `coarsen` has joined several. The coordinates were corners
    if undoing that puts the edges of the cube's pixels on those of the loaded ones.
    """
    # Where a computation has dropped its record, its grid still starts at a whole number of pixels.
    loaded = recorded or Affine.scale(fitted.a, fitted.e)
    corrected = Affine.translation(loaded.a / 2, loaded.e / 2) @ fitted
    in_loaded_pixels = np.array((~loaded @ corrected)[:6])
    has_their_edges = np.abs(in_loaded_pixels - in_loaded_pixels.round()).max() < PIXEL_TOLERANCE
    return corrected if has_their_edges else fitted


def _through_centres(xs: np.ndarray, ys: np.ndarray) -> Affine:
    """For a rotated raster, rioxarray gives the place of every pixel."""
    x_across, x_down = _steps_across_and_down(xs)
    y_across, y_down = _steps_across_and_down(ys)
    return rounded(Affine(x_across, x_down, xs[0, 0], y_across, y_down, ys[0, 0]) @ Affine.translation(-0.5, -0.5))


def _steps_across_and_down(places: np.ndarray) -> tuple[float, float]:
    height, width = places.shape
    return (places[0, -1] - places[0, 0]) / (width - 1), (places[-1, 0] - places[0, 0]) / (height - 1)
