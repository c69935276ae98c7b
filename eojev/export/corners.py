"""The corners of tiles, straight from their stored bytes. A million shapely objects take seconds to make."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

# In WKB: the byte order, the type, the number of rings and that of points, and then five points, the last as the first.
QUADRILATERAL = np.dtype([("header", "V13"), ("points", "<f8", (5, 2))])
HEADER = shapely.to_wkb(shapely.box(0, 0, 1, 1), byte_order=1)[: QUADRILATERAL["header"].itemsize]


def corners_of(geometry: pa.ChunkedArray) -> np.ndarray | None:
    """[shapes, 4, 2], or None unless every shape is a polygon of four corners."""
    if geometry.null_count or not pc.all(pc.starts_with(geometry, HEADER)).as_py():
        return None
    try:
        records = geometry.cast(pa.binary(QUADRILATERAL.itemsize)).combine_chunks()
    except pa.ArrowInvalid:
        return None
    _, data = records.buffers()
    start = records.offset * QUADRILATERAL.itemsize
    return np.frombuffer(data, QUADRILATERAL, len(records), start)["points"][:, :4]


def inner_points(geometry: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The x and the y of a point inside each shape.

    The centroid of a shape that is split at the antimeridian would be on the other side of the world.
    """
    corners = corners_of(geometry)
    if corners is not None:
        first_diagonal = (corners[:, 0] + corners[:, 2]) / 2
        second_diagonal = (corners[:, 1] + corners[:, 3]) / 2
        if np.array_equal(first_diagonal, second_diagonal):  # parallelograms
            return first_diagonal[:, 0], first_diagonal[:, 1]
    points = shapely.point_on_surface(shapely.from_wkb(geometry.to_numpy()))
    return shapely.get_x(points), shapely.get_y(points)
