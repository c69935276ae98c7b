import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

from eojev.imagery import decimation
from eojev.imagery.files import open_location
from tests.support.scenes import write_raster


@pytest.mark.parametrize("storage", [{}, {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}])
def test_a_window_in_pieces_is_gdal_s_own(tmp_path, monkeypatch, storage):
    rng = np.random.default_rng(0)
    path = write_raster(tmp_path / "a.tif", rng.integers(1, 60_000, (4, 401, 523), np.uint16), **storage)
    for name, value in {"LARGEST_READ_WHOLE": 0, "PIECE_WIDTH": 64, "PIECE_PIXELS": 64**2}.items():
        monkeypatch.setattr(decimation, name, value)
    raster = open_location(str(path))
    with rasterio.open(path) as file:
        for _ in range(20):
            left, top = rng.integers(0, 100, 2).tolist()
            window, shape = Window(left, top, 523 - left, 401 - top), tuple(rng.integers(3, 200, 2).tolist())
            whole = file.read([3, 1], window=window, out_shape=(2, *shape))
            assert np.array_equal(raster._stored([3, 1], window, shape), whole)
