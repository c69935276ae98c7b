"""JSON that is written a column at a time, against Python's and GDAL's."""

import datetime
import json

import numpy as np
import pyarrow as pa
import pytest
import shapely
from affine import Affine

import eojev
from eojev.export import corners, geojson, json_text
from tests.support.models import COLOUR, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, ground, write_raster

QUESTIONS = {"colour": COLOUR, 'a "b"\\': {"type": "choice", "criteria": ['x"\n', "é", "🛰"]}, "wet": {"type": "noul"}}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(json_text, "ROWS_AT_ONCE", 2)


def run_on(folder, crs=UTM, transform=NORTH_UP):
    pixels = ground(40, 70)
    pixels[:, :16, :16] = 0
    scene = write_raster(folder / "scene.tif", pixels, crs=crs, transform=transform)
    return eojev.run(scene, {"questions": QUESTIONS}, model=ChannelModel(), tile=16)


def test_columns_read_back_as_the_values_and_types_that_python_writes():
    rng = np.random.default_rng(0)
    floats = [*rng.normal(size=50) * 10.0 ** rng.integers(-30, 30, 50), 1.0, -0.0, 1e21, 12345678901.0, None]
    texts = ["", "plain", 'a"b', "back\\slash", "\n\t\x00", "é🛰", None]
    others = [[2**63 - 1, None], [True, None], ["a", None], [datetime.date(2024, 5, 1)], [{"a": [1]}, None], [b"x"]]
    for values in (floats, texts, *others):
        found = [json.loads(text) for text in json_text.of_column(pa.array(values)).to_pylist()]
        assert repr(found) == repr(json.loads(json.dumps(values, default=str)))
    assert json_text.of_column(pa.array([np.nan, np.inf, 0.5])).to_pylist() == ["null", "null", "0.5"]


def test_json_lines_hold_the_table(tmp_path):
    results = run_on(tmp_path)
    (file,) = results.export(tmp_path / "a.jsonl")
    lines = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    for line, row in zip(lines, results.table.drop_columns(["digest", "geometry", "options"]).to_pylist(), strict=True):
        if row["probabilities"]:
            row["probabilities"] = dict(zip(results.questions[row["question"]].keys, row["probabilities"], strict=True))
        assert list(line.items())[:-3] == list(row.items())


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, NORTH_UP),
        ("EPSG:4326", Affine(1e-4, 0, -70, 0, -1e-4, -30)),
        ("EPSG:3031", Affine(10, 0, 1e5, 0, -10, 1e5)),
    ],
)
def test_tiles_are_written_as_gdal_writes_them(tmp_path, crs, transform):
    results = run_on(tmp_path, crs, transform)
    (fast,), (plain,) = geojson.write_tiles(results, tmp_path / "a"), geojson.write_with_gdal(results, tmp_path / "b")
    features = (json.loads(file.read_bytes())["features"] for file in (fast, plain))
    for ours, gdals in zip(*features, strict=True):
        assert ours["properties"] == pytest.approx(gdals["properties"], abs=1e-12)
        rings = (np.array(each["geometry"]["coordinates"]) for each in (ours, gdals))
        assert np.allclose(*rings, rtol=0, atol=2e-9)


def test_inner_points_are_shapely_s():
    boxes = shapely.box(np.arange(5) * 0.1, 0, np.arange(5) * 0.1 + 0.3, 7)
    arrow = shapely.Polygon([(0, 0), (5, 1), (0, 2), (4, 1)])
    for shapes in (boxes, [*boxes, arrow], [*boxes, shapely.Point(1, 2)], [*boxes, arrow.buffer(1)]):
        stored = pa.chunked_array([shapely.to_wkb(shapes)], pa.binary()).slice(1)
        expected = shapely.get_coordinates(shapely.point_on_surface(shapes[1:]))
        assert np.allclose(np.column_stack(corners.inner_points(stored)), expected)
