"""The axes of an xarray DataArray or Dataset: which are those of a map, and which holds its dates."""

import logging
import re
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, Union

import numpy as np

from d3_runtime import ImageError
from eojev.core.optional import is_instance
from eojev.imagery.product import find_date

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)

Cube: TypeAlias = Union["xarray.DataArray", "xarray.Dataset"]

DEGREE_AXES = (("lat", "lon"), ("latitude", "longitude"))
TIME_AXES = ("time", "date", "t", "year", "season", "month", "week", "dayofyear")
LONGEST_PASS = np.timedelta64(2, "h")  # over which scenes of one day still show one state of the ground


def is_cube(given: object) -> TypeGuard[Cube]:
    """One whose axes are not those of a map is just an array."""
    return is_instance(given, "xarray", "Dataset") or (
        is_instance(given, "xarray", "DataArray") and _axes_of_a_map(given) is not None  # type: ignore[arg-type]
    )


def map_axes(cube: Cube) -> tuple[str, str]:
    """The names of y and x."""
    axes = _axes_of_a_map(cube)
    if axes is None:
        raise ImageError(f"an image has the axes y and x, or lat and lon, and not {', '.join(map(str, cube.sizes))}")
    return axes


def time_axis(cube: Cube) -> str | None:
    for axis in map(str, cube.sizes):
        holds_times = axis in cube.coords and cube[axis].dtype.kind == "M"
        if holds_times or axis.lower() in TIME_AXES:
            return axis
    return None


def dates_along(cube: Cube, axis: str) -> list[str]:
    """Days or else numbers, such as years. Both are in their order as texts."""
    labels = cube[axis].to_numpy()
    if labels.dtype.kind in "iuf" and (labels >= 0).all() and not (labels % 1).any():
        digits = len(str(int(labels.max())))
        return [find_date([str(label)]) or f"{label:0{digits}}" for label in labels.astype(int)]
    dates = [find_date([text]) or text for text in map(str, labels)]
    for date in dates:
        if not re.fullmatch(r"\d{4}(-\d\d){0,2}", date):
            raise ImageError(f"the axis {axis} holds {date!r}, which is no date; assign dates such as 2024-05-01")
    if labels.dtype.kind == "M":
        _warn_of_times_of_day(labels)
    return dates


def _warn_of_times_of_day(times: np.ndarray) -> None:
    times = np.sort(times)
    days = times.astype("datetime64[D]")
    is_a_later_pass = (days[1:] == days[:-1]) & (np.diff(times) > LONGEST_PASS)
    if is_a_later_pass.any():
        log.warning(
            "The steps of one day, such as %s, are one mosaic. To answer for each, number them along the time axis.",
            days[1:][is_a_later_pass][0],
        )


def _axes_of_a_map(cube: Cube) -> tuple[str, str] | None:
    by_name = {str(axis).lower(): str(axis) for axis in cube.sizes}
    for y, x in (("y", "x"), *DEGREE_AXES):
        if y in by_name and x in by_name:
            return by_name[y], by_name[x]
    return None
