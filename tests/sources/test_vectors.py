import json
import struct

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from d3_runtime import DecisionError
from eojev.sources.vector_files import read_vectors
from eojev.store.table import write_parquet

SHAPES = [shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)]


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_geoparquet_keeps_its_shapes_its_crs_as_written_and_its_attributes_types(tmp_path, encoding):
    frame = geopandas.GeoDataFrame({"floors": [2**60 + 1, None]}, geometry=SHAPES, crs=3857, dtype=object)
    frame.to_parquet(path := tmp_path / "a.parquet", geometry_encoding=encoding)
    written = json.loads(pq.read_schema(path).metadata[b"geo"])["columns"]["geometry"]["crs"]
    vectors = read_vectors(str(path))
    assert list(vectors.geometries) == SHAPES
    assert vectors.crs == pyproj.CRS(written).to_wkt()  # A stored run's fingerprint holds this text.
    assert vectors.attributes.to_pydict() == {"floors": [2**60 + 1, None]}


def test_plain_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    with pytest.raises(DecisionError, match=r"a\.parquet holds no geometries"):
        read_vectors(str(tmp_path / "a.parquet"))


def test_an_open_ring_in_geoparquet_is_closed(tmp_path):
    ring = struct.pack("<BIII8d", 1, 3, 1, 4, 0, 0, 9, 0, 9, 9, 0, 9)
    write_parquet(pa.table({"geometry": [ring]}), tmp_path / "a.parquet", "EPSG:3857")
    assert read_vectors(str(tmp_path / "a.parquet")).geometries[0].equals(shapely.box(0, 0, 9, 9))
