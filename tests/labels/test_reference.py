import numpy as np
import pytest
import shapely
from affine import Affine

from eojev.imagery.files import open_location
from eojev.labels.reference import values_under
from tests.support.scenes import NORTH_UP, write_raster

WEST, NORTH = NORTH_UP.c, NORTH_UP.f


def plain_mean(values, shape):
    """Each pixel's share of the shape, by intersecting them."""
    rows, cols = np.indices(values.shape)
    pixels = shapely.box(WEST + 10 * cols, NORTH - 10 * (rows + 1), WEST + 10 * (cols + 1), NORTH - 10 * rows)
    weights = shapely.area(shapely.intersection(pixels, shape)) * ~np.isnan(values)
    return np.nansum(weights * values) / weights.sum() if weights.sum() > shape.area / 2 else np.nan


@pytest.mark.parametrize("is_south_up", [False, True])
def test_a_pixel_weighs_as_much_as_the_shape_covers_of_it(tmp_path, is_south_up):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (12, 14)).astype("float32")
    values[4:9, 3:8] = np.nan
    flipped = NORTH_UP @ Affine(1, 0, 0, 0, -1, 12)
    stored = np.nan_to_num(values[::-1] if is_south_up else values, nan=-1)
    path = write_raster(tmp_path / "a.tif", stored, transform=flipped if is_south_up else NORTH_UP, nodata=-1)
    centres = shapely.points(WEST + rng.uniform(-20, 160, 60), NORTH - rng.uniform(-20, 140, 60))
    shapes = shapely.buffer(centres, rng.uniform(2, 35, 60))
    expected = np.array([plain_mean(values, shape) for shape in shapes])
    assert 10 < np.isnan(expected).sum() < 50
    assert values_under(open_location(str(path)), shapes, "mean") == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_points_lines_and_shapes_with_no_place(tmp_path):
    raster = open_location(str(write_raster(tmp_path / "a.tif", np.array([[0, 7, 7], [1, 2, 3]], np.uint8))))
    point = shapely.Point(WEST + 5, NORTH - 5)
    line = shapely.LineString([(WEST + 5, NORTH - 5), (WEST + 28, NORTH - 5)])
    half_outside = shapely.box(WEST + 20, NORTH - 10, WEST + 40, NORTH)
    shapes = np.array([point, line, None, shapely.Point(0, 0), half_outside])
    np.testing.assert_array_equal(values_under(raster, shapes, "majority"), [0, 7, np.nan, np.nan, np.nan])
