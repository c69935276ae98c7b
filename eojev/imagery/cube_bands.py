"""The bands of an xarray DataArray or Dataset: what each is called, and how it is stored."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from d3_runtime import ImageError
from eojev.imagery.cube_axes import Cube, map_axes
from eojev.imagery.cube_files import file_behind, header_behind
from eojev.imagery.raster import Header, Palette

if TYPE_CHECKING:
    import xarray

NODATA_KEYS = ("_FillValue", "nodata", "missing_value")


class Storage(NamedTuple):
    dtype: str
    nodata: float | None


class CubeBand(NamedTuple):
    """One band, through time."""

    name: str | None
    values: "xarray.Variable"  # may hold other bands too
    at: dict[Hashable, int]  # its place along all axes but time, y and x
    storage: Storage
    scaling: tuple[float, float]
    file_dtype: str | None  # where xarray has read it from a file, and has not computed with it since
    palette: Palette | None


def bands_of(cube: Cube, time: str | None) -> list[CubeBand]:
    """`cube` has its axes y and x last."""
    axes = map_axes(cube)
    arrays: list[Any] = list(cube.data_vars.values()) if hasattr(cube, "data_vars") else [cube]
    images = [array for array in arrays if array.dims[-2:] == axes and array.dtype.kind in "uif"]
    if not images:
        raise ImageError(f"an image holds numbers along {' and '.join(axes)}, and this array has none")
    bands = []
    for image in images:
        own = list(_bands_in(image, time))
        if len(own) > 1 and len(images) > 1:
            raise ImageError(f"each variable of a Dataset is one band, and {image.name} has {len(own)}")
        # rioxarray calls its variables band_1 or band_data, and stackstac its array by a hash.
        is_named = image.name and not str(image.name).startswith(("band_", "stackstac-"))
        if len(own) == 1 and is_named and (len(images) > 1 or own[0].name is None):
            own = [own[0]._replace(name=str(image.name))]
        bands += own
    return bands


def _bands_in(array: "xarray.DataArray", time: str | None) -> Iterator[CubeBand]:
    others = [axis for axis in array.dims[:-2] if axis != time]
    several = [axis for axis in others if array.sizes[axis] > 1]
    if len(several) > 1:
        raise ImageError(f"an image has one axis for its bands, not {several[0]} and {several[1]}; select along one")
    band_axis = next(iter(several or others), "band")
    count = array.sizes.get(band_axis, 1)
    file = header_behind(array)
    file_dtype = np.dtype(array.encoding["dtype"]).name if "dtype" in array.encoding else None
    # Only when it masks does rioxarray record the type to return to.
    if file and file.has_mask and file_dtype is None:
        raise ImageError(
            f"{file_behind(array)} has a mask, without which its gaps would count as ground; "
            "open it with masked=True, or give its path"
        )
    labels = array[band_axis].to_numpy().ravel().tolist()[:count] if band_axis in array.coords else [None] * count
    names = _band_names(array, labels, file)
    scales = _for_each_band(array.attrs.get("scales"), labels)
    offsets = _for_each_band(array.attrs.get("offsets"), labels)
    for place in range(count):
        scale = scales[place] or array.attrs.get("scale_factor", 1)
        offset = offsets[place] or array.attrs.get("add_offset", 0)
        yield CubeBand(
            name=names[place],
            values=array.variable,
            at={axis: place if axis == band_axis else 0 for axis in others},
            storage=Storage(array.dtype.name, _nodata_of(array)),
            scaling=(float(scale), float(offset)),
            file_dtype=file_dtype,
            palette=file.palette if file and count == 1 else None,
        )


def _band_names(array: "xarray.DataArray", labels: Sequence[Any], file: Header | None) -> list[str | None]:
    """Its labels along the band axis where those are text, and else what its `long_name` lists."""
    listed = array.attrs.get("long_name")
    if file and isinstance(listed, tuple | list) and _names_the_selection(listed, labels, file):
        long_names = list(listed)
    else:
        long_names = _for_each_band(listed, labels)
    names = [label if isinstance(label, str) else name for label, name in zip(labels, long_names, strict=True)]
    return [name if isinstance(name, str) else None for name in names]


def _names_the_selection(listed: Sequence[object], labels: Sequence[Any], file: Header) -> bool:
    """And not the file's bands. People list the names anew after selecting, since rioxarray needs that to write."""
    if len(listed) != len(labels):
        return False
    return len(listed) != file.band_count or list(listed) == _for_each_band(file.descriptions, labels)


def _for_each_band(listed: Any, labels: Sequence[Any]) -> list[Any]:
    """rioxarray lists a value for each band of the file, whichever of them were selected since.

    Their `labels` are then their numbers in the file, from 1.
    """
    if not isinstance(listed, tuple | list | np.ndarray):
        return [listed] if len(labels) == 1 else [None] * len(labels)
    by_number = {} if 0 in labels else dict(enumerate(listed, 1))
    is_in_the_files_order = all(label in by_number for label in labels)
    if len(listed) == len(labels) and not is_in_the_files_order:
        return list(listed)
    return [by_number.get(label) for label in labels]


def _nodata_of(array: "xarray.DataArray") -> float | None:
    is_scaled = (array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)) != (1, 0)
    # Once xarray has scaled the values, the stored number for no data could be a real one.
    for record in (array.attrs, array.encoding):
        for key in NODATA_KEYS:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                declared = float(record[key])
                return math.nan if is_scaled and record is array.encoding else declared
    return None
