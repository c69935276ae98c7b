import json
import tracemalloc

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from shapely import Point, Polygon, box

import eojev
from d3_runtime import DecisionError
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, chips_of, ground, write_raster, write_vector

DEGREES = Affine(1e-4, 0, 15, 0, -1e-4, 60)


def with_marker(path, point, transform, crs=UTM, side=160):
    """Green ground with a red spot at `point`."""
    pixels = ground(side, side)
    col, row = map(int, ~transform @ point)
    pixels[:, row - 1 : row + 2, col - 1 : col + 2] = np.array([255, 0, 0])[:, None, None]
    return write_raster(path, pixels, crs=crs, transform=transform)


def assert_only_the_marker_is_red(results, point):
    red = results.to_geopandas().query("answer == 'red'")
    assert len(red) == 1
    assert red.geometry.iloc[0].contains(Point(point))
    with rasterio.open(results.path / "colour.tif") as classes:
        assert np.argwhere(classes.read(1) == 0).tolist() == [list(classes.index(*point))]


@pytest.mark.parametrize(
    ("crs", "transform", "point"),
    [
        (UTM, NORTH_UP, (501_155, 4_999_555)),
        (UTM, Affine(10, 0, 500_000, 0, 10, 4_998_400), (501_155, 4_999_555)),
        (UTM, NORTH_UP @ Affine.rotation(30), (500_405, 4_999_155)),
        ("EPSG:4326", DEGREES, (15.01155, 59.99555)),
    ],
    ids=["north-up", "south-up", "rotated", "geographic"],
)
def test_a_marker_comes_back_where_it_was_painted(tmp_path, crs, transform, point):
    scene = with_marker(tmp_path / "a.tif", point, transform, crs)
    assert_only_the_marker_is_red(eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=32), point)


def test_a_second_date_on_another_grid_is_reprojected_and_named(tmp_path):
    point = (501_155, 4_999_555)
    longitude, latitude = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(*point)
    degrees = Affine(1.3e-4, 0, longitude - 0.016, 0, -1e-4, latitude + 0.005)
    views = {
        "pre": write_raster(tmp_path / "a_20200131.tif", ground(160, 160)),
        "post": with_marker(tmp_path / "b.tif", (longitude, latitude), degrees, "EPSG:4326", side=200),
    }
    model = ChannelModel()
    assert_only_the_marker_is_red(eojev.run(views, TASK, model=model, out=tmp_path / "run", tile=32), point)
    assert model.requests[0].state == "A test.\nImage 1 is pre (2020-01-31).\nImage 2 is post."
    with pytest.raises(DecisionError, match="do not overlap"):
        chips_of([f"pre={views['pre']}", f"post={write_raster(tmp_path / 'far.tif', ground(), crs='EPSG:32610')}"])


@pytest.mark.parametrize(
    ("height", "width", "tile", "stride", "count"),
    [
        (600, 600, 512, 256, 4),
        (100, 100, 64, None, 4),
        (56, 67, 128, None, 1),
        (67, 131, 64, None, 6),
        (90, 70, 32, 10, 35),
    ],
)
def test_tiles_cover_every_pixel_and_count_it_once(tmp_path, height, width, tile, stride, count):
    pixels = ground(height, width)
    pixels[:, :7, :9] = 0
    scene = write_raster(tmp_path / "a.tif", pixels)
    chips = chips_of(scene, tile=tile, stride=stride)
    assert len(chips) == count
    assert shapely.union_all([chip.geometry for chip in chips]).equals(box(*rasterio.open(scene).bounds))
    assert sum(chip.area_m2 for chip in chips) == (height * width - 63) * 100
    assert {chip.images[0].size for chip in chips} == {(tile, tile)}
    eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=tile, stride=stride)
    with rasterio.open(tmp_path / "run/colour.tif") as classes:
        assert (classes.read(1) == 1).all()
        assert box(*classes.bounds).covers(box(*rasterio.open(scene).bounds))


def test_an_edge_strip_keeps_its_scale_bounds_and_valid_fraction(tmp_path):
    pixels = ground(64, 67)
    strip = chips_of(scene := write_raster(tmp_path / "a.tif", pixels), tile=64)[1]
    assert (strip.valid_fraction, strip.geometry.bounds) == (3 / 64, (500_640, 4_999_360, 500_670, 5_000_000))
    assert np.array_equal(strip.images[0], pixels[..., 3:].transpose(1, 2, 0))
    assert strip.area_m2 == 3 * 64 * 100
    assert strip.own_pixels[:, 61:].all() and not strip.own_pixels[:, :61].any()
    to_label = np.asarray(strip.images_to_label[0])
    assert (to_label == np.asarray(strip.images[0])).all((0, 2)).tolist() == [False] * 61 + [True] * 3
    assert chips_of(scene, tile=64, min_valid=0.5)[1].status == "nodata"


@pytest.mark.parametrize(("crs", "transform"), [("EPSG:4326", DEGREES), ("EPSG:3857", Affine(20, 0, 0, 0, -20, 8.4e6))])
def test_metres_are_metres_on_the_ground(tmp_path, crs, transform):
    chip = chips_of(write_raster(tmp_path / "a.tif", ground(200, 200), crs=crs, transform=transform), tile="640m")[0]
    outline = geopandas.GeoSeries([chip.geometry], crs=crs).to_crs(4326).iloc[0]
    area, perimeter = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)
    assert (abs(area), perimeter) == pytest.approx((640**2, 4 * 640), rel=0.02)
    assert chip.area_m2 == pytest.approx(abs(area), rel=1e-3)
    assert chip.images[0].width == chip.images[0].height


@pytest.mark.parametrize(
    ("crs", "transform"),
    [("EPSG:32660", Affine(100, 0, 829_000, 0, -100, 20_000)), ("EPSG:4326", Affine(1e-3, 0, 179.95, 0, -1e-3, 0.18))],
)
def test_across_the_antimeridian(tmp_path, crs, transform):
    scene = write_raster(tmp_path / "a.tif", ground(), crs=crs, transform=transform)
    eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=64).export(tmp_path / "a.geojson")
    whole = chips_of(scene)[0].geometry
    for geometry in (*geopandas.read_file(tmp_path / "a.geojson").geometry, whole):
        assert all(part.bounds[2] - part.bounds[0] < 1 for part in shapely.get_parts(geometry))
    points = write_vector(tmp_path / "p.geojson", [Point(179.99, 0.15), Point(-179.99, 0.15)], "EPSG:4326")
    assert [chip.status for chip in chips_of(scene, features=points)] == ["ok", "ok"]


def test_a_small_area_of_a_huge_sparse_raster_costs_little(tmp_path):
    profile = {"width": 100_000, "height": 100_000, "count": 3, "dtype": "uint16", "tiled": True, "sparse_ok": True}
    with rasterio.open(tmp_path / "a.tif", "w", crs=UTM, transform=NORTH_UP, **profile) as dataset:
        dataset.write(ground(128, 128).astype("uint16") * 9, window=((6400, 6528), (6400, 6528)))
    aoi = write_vector(tmp_path / "aoi.gpkg", [box(564_000, 4_934_720, 565_280, 4_935_900)])
    tracemalloc.start()
    results = eojev.run(tmp_path / "a.tif", TASK, model=ChannelModel(), out=tmp_path / "run", tile=64, aoi=aoi)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.counts() == {"red": 0, "green": 4, "blue": 0}
    assert results.to_pandas().area_m2.sum() == 1280 * 1180
    assert peak < 200e6
    assert rasterio.open(tmp_path / "run/colour.tif").shape == (2, 2)


@pytest.mark.parametrize("name", ["f.gpkg", "f.geojson", "f.shp", "f.parquet"])
def test_every_feature_gets_one_row_with_a_status_and_its_attributes(tmp_path, name):
    scene = with_marker(tmp_path / "a.tif", (501_155, 4_999_555), NORTH_UP)
    tiny = box(501_154, 4_999_554, 501_156, 4_999_556)
    bowtie = Polygon([(500_100, 4_998_600), (500_300, 4_998_800), (500_300, 4_998_600), (500_100, 4_998_800)])
    shapes = [tiny, bowtie, None, Polygon(), box(600_000, 4_000_000, 600_010, 4_000_010)]
    shapes.append(tiny if name.endswith("shp") else tiny.centroid)
    in_degrees = geopandas.GeoSeries(shapes, crs=UTM).to_crs(4326)
    features = write_vector(tmp_path / name, in_degrees, "EPSG:4326", id=list("abcdef"), Status=list("ÄBCDEF"))
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", features=features, margin="50m")
    table = results.to_geopandas()
    assert table.id.tolist() == list("abcdef")
    assert table.status.tolist() == ["ok", "ok", "nodata", "nodata", "nodata", "ok"]
    assert table.answer.fillna("").tolist() == ["red", "green", "", "", "", "red"]
    assert table.geometry[0].hausdorff_distance(tiny) < 0.01
    assert table.area_m2[0] == pytest.approx(4, rel=1e-3)
    assert geopandas.read_file(tmp_path / "run/results.gpkg").Status_2.tolist() == list("ÄBCDEF")


def test_a_feature_is_centred_with_its_margin(tmp_path):
    scene = with_marker(tmp_path / "a.tif", (500_805, 4_999_205), NORTH_UP)
    features = write_vector(tmp_path / "f.gpkg", [box(500_500, 4_999_100, 501_110, 4_999_310)])
    (chip,) = chips_of(scene, features=features, margin="100m")
    assert chip.images[0].size == (81, 81)
    assert chip.images[0].getpixel((40, 40)) == (255, 0, 0)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_vector_files_that_cannot_be_used_say_why(tmp_path):
    scene, inside = write_raster(tmp_path / "a.tif", ground()), Point(500_500, 4_999_500)
    for layer in ("roads", "houses"):
        geopandas.GeoDataFrame(geometry=[inside], crs=UTM).to_file(tmp_path / "two.gpkg", layer=layer)
    (tmp_path / "text.geojson").write_text("hello")
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    (tmp_path / "metres.geojson").write_text(json.dumps(shapely.geometry.mapping(inside)))
    for path, message in [
        (write_vector(tmp_path / "far.gpkg", [Point(45.1, 15)], "EPSG:4326"), "nothing in .*far.gpkg overlaps"),
        (write_vector(tmp_path / "bare.shp", [inside], None), "has no CRS"),
        (tmp_path / "two.gpkg", "pick one, as in two.gpkg#"),
        (tmp_path / "text.geojson", "as a vector file"),
        (tmp_path / "table.csv", "holds no geometries"),
        (tmp_path / "metres.geojson", "latitudes beyond 90"),
        (tmp_path / "absent.gpkg", "no such file"),
    ]:
        for option in ("features", "aoi"):
            with pytest.raises(DecisionError, match=message):
                chips_of(scene, tile=64, **{option: path})
    assert chips_of(scene, features=f"{tmp_path}/two.gpkg#houses")[0].status == "ok"


def test_scenes_in_different_zones_share_one_table_in_degrees(tmp_path):
    scenes = [write_raster(tmp_path / f"{zone}.tif", ground(64, 64), crs=f"EPSG:326{zone}") for zone in (32, 33)]
    results = eojev.run(scenes, TASK, model=ChannelModel(), out=tmp_path / "run", tile=64)
    table = results.to_geopandas()
    assert (table.id.tolist(), table.crs.to_epsg()) == (["32/r0_c0", "33/r0_c0"], 4326)
    assert table.bounds.minx.tolist() == pytest.approx([9, 15])
    assert rasterio.open(tmp_path / "run/colour.33.tif").crs.to_epsg() == 32633


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": "big"}, "neither pixels"),
        ({"tile": 0}, "2 to 4096"),
        ({"tile": 32, "stride": 64}, "at most --tile"),
        ({"stride": 8}, "goes with --tile"),
        ({"tile": 32, "max_cloud": 30}, "max_cloud"),
        ({"sensor": "sentinel2"}, "did you mean"),
        ({"sensor": {"pre": "naip"}}, "no source is called that"),
        ({}, "Cut it into chips"),
    ],
)
def test_options_that_cannot_work(tmp_path, options, message):
    with pytest.raises(DecisionError, match=message):
        chips_of(write_raster(tmp_path / "a.tif", np.ones((1300, 1300), np.uint8)), **options)
