"""Geometry that is in memory: a GeoDataFrame, a data frame of places, shapely's shapes, or bounds in degrees."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pyarrow as pa
import shapely
from odc.geo import CRS

from eojev.core.errors import InputError
from eojev.core.files import PathLike
from eojev.core.names import distinct_names
from eojev.core.optional import is_instance
from eojev.sources.points import coordinate_columns
from eojev.sources.vector_files import DEGREES, Layer, checked, points_of_text
from eojev.sources.vectors import Vectors

if TYPE_CHECKING:
    import pandas

VectorsLike: TypeAlias = Union[
    PathLike, "pandas.DataFrame", "pandas.Series", shapely.Geometry, Sequence[shapely.Geometry], Mapping[str, Any]
]
AreaLike: TypeAlias = VectorsLike | Sequence[float]

_NUMBER = r"[-+\N{MINUS SIGN}]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TYPED_NUMBERS = re.compile(rf"[\[(\s]*{_NUMBER}(?:[,;\s]+{_NUMBER})+[\])\s]*")


def numbers_in(given: object) -> list[float] | None:
    """Those of bounds, as a sequence or as typed. None for anything else."""
    if isinstance(given, str):
        typed = re.findall(_NUMBER, given) if _TYPED_NUMBERS.fullmatch(given) else []
        return [float(text.replace("\N{MINUS SIGN}", "-")) for text in typed] or None
    if isinstance(given, Sequence | np.ndarray) and len(given) and all(isinstance(each, Real) for each in given):
        return list(map(float, given))
    return None


def area_within(bounds: Sequence[float]) -> shapely.Geometry:
    """West is east of east where it crosses the antimeridian."""
    rule = "--aoi takes a vector file, or four bounds in degrees: west, south, east and north"
    if len(bounds) != 4:
        raise InputError(f"{rule}, with decimal points")
    west, south, east, north = bounds
    if not (-90 <= south < north <= 90 and -180 <= west <= 360 and -180 <= east <= 360 and west != east):
        raise InputError(f"{rule}. {', '.join(f'{each:g}' for each in bounds)} are not")
    if west < east:
        return shapely.box(west, south, east, north)
    if not east < 0 < west < 180:
        raise InputError(f"{rule}. West ({west:g}) lies east of east ({east:g})")
    return shapely.MultiPolygon([shapely.box(west, south, 180, north), shapely.box(-180, south, east, north)])


def vectors_of(given: Any, name: str, imagery_crs: CRS) -> Vectors:
    """Shapes that carry no CRS are in degrees or, if their numbers are too large for that, in `imagery_crs`."""
    if is_instance(given, "pandas", "Series"):
        given = given.to_frame("geometry")
    if is_instance(given, "pandas", "DataFrame"):
        vectors = checked(name, _layer_of_frame(given, name, imagery_crs))
        return replace(vectors, feature_ids=pa.chunked_array([list(map(str, given.index))], pa.string()))
    shapes = np.array([_shape_of(each, name) for each in _listed(given)], object)
    return checked(name, Layer(shapes, _likely_crs(shapes, imagery_crs), pa.table({})))


def _layer_of_frame(frame: Any, name: str, imagery_crs: CRS) -> Layer:
    if is_instance(frame, "geopandas", "GeoDataFrame") and frame.active_geometry_name in frame:
        if frame.crs is None:
            raise InputError(f"{name} has no CRS; assign one with set_crs")
        attributes = attributes_of(frame.drop(columns=frame.active_geometry_name))
        return Layer(frame.geometry.to_numpy().copy(), frame.crs.to_wkt(), attributes)
    if "geometry" in frame:
        shapes = np.array([_shape_of(each, name) for each in frame["geometry"]], object)
        crs = getattr(frame["geometry"].array, "crs", None)
        attributes = attributes_of(frame.drop(columns="geometry"))
        return Layer(shapes, crs.to_wkt() if crs else _likely_crs(shapes, imagery_crs), attributes)
    columns = coordinate_columns(list(map(str, frame.columns)))
    if columns is None:
        raise InputError(f"{name} holds no geometries; a data frame needs a geometry, or latitude and longitude")
    # The number keeps a row with no place from reading as a blank line.
    places = frame.iloc[:, list(columns)].set_axis(["latitude", "longitude"], axis=1).reset_index(drop=True)
    return Layer(points_of_text(places.to_csv(index_label="row"), name).geometries, DEGREES, attributes_of(frame))


def attributes_of(frame: "pandas.DataFrame") -> pa.Table:
    """With its index, unless that only counts its rows."""
    only_counts = frame.index.names == [None] and np.array_equal(frame.index, np.arange(len(frame)))
    if not only_counts:
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_column_of(frame.iloc[:, at]) for at in range(frame.shape[1])]
    return pa.table(columns, distinct_names(map(str, frame.columns)))


def _column_of(values: "pandas.Series") -> pa.Array:
    """As text, where Arrow has no one type for it."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.string()) if pa.types.is_large_string(column.type) else column


def _listed(given: Any) -> Sequence[Any]:
    return list(given) if isinstance(given, list | tuple | np.ndarray) else [given]


def _shape_of(given: Any, name: str) -> shapely.Geometry | None:
    if isinstance(given, shapely.Geometry | None):
        return given
    try:
        return shapely.from_wkt(given) if isinstance(given, str) else shapely.geometry.shape(given)
    except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{name} can be a vector file, a GeoDataFrame, a data frame with latitude and longitude, "
            f"or shapely geometries, and not {type(given).__name__}"
        ) from None


def _likely_crs(shapes: np.ndarray, imagery_crs: CRS) -> str:
    is_past_degrees = np.abs(shapely.get_coordinates(shapes)).max(initial=0) > 360
    return str(imagery_crs) if is_past_degrees else DEGREES
