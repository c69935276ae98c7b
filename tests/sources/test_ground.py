"""Ground is counted once, at its true area, and found from any CRS."""

import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

import eojev
from d3_runtime import DecisionError
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, chips_of, ground, in_degrees, pixel_box, write_raster, write_vector

SYSTEMS = ["EPSG:4326", "EPSG:3857", "EPSG:6933", "+proj=sinu +R=6371007.181", "+proj=moll", "EPSG:3995", "EPSG:3832"]
FAR_AWAY = [shapely.box(-170, -5, -160, 5), shapely.box(95, -10, 115, 10), shapely.box(-180, -90, 180, -60)]


def shifted(cols):
    return NORTH_UP @ Affine.translation(cols, 0)


def area_of(chips):
    return sum(chip.area_m2 or 0 for chip in chips)


@pytest.mark.parametrize("seed", range(21))
def test_a_scene_s_area_is_that_on_the_ellipsoid_in_any_crs(tmp_path, seed):
    rng, crs = np.random.default_rng(seed), SYSTEMS[seed % 7]
    place = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(rng.uniform(40, 130), rng.uniform(35, 70))
    size = [10, 500, 20_000][seed // 7] / (1e5 if crs == "EPSG:4326" else 1)
    transform = Affine(size, 0, place[0], 0, -size, place[1])
    scene = write_raster(tmp_path / "a.tif", ground(50, 70), crs=crs, transform=transform)
    outline = pixel_box(0, 0, 70, 50, transform)
    expected, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(in_degrees(outline.segmentize(size), crs))
    footprint = write_vector(tmp_path / "all.gpkg", [outline], crs)
    for options in ({"tile": 32}, {"tile": 128}, {}, {"features": footprint}):
        assert area_of(chips_of(scene, **options)) == pytest.approx(abs(expected), rel=0.01), options


def test_overlapping_scenes_share_their_ground_out(tmp_path):
    west = ground(64, 100)
    west[..., 90:] = 0
    scenes = [
        write_raster(tmp_path / "w.tif", west),
        write_raster(tmp_path / "e.tif", ground(64, 100), transform=shifted(55)),
    ]
    assert area_of(chips_of(scenes, tile=32)) == area_of(chips_of(scenes[::-1], tile=32, stride=20)) == 155 * 64 * 100


def test_scenes_of_two_zones_share_theirs_too(tmp_path):
    corner = pyproj.Transformer.from_crs(UTM, 32632, always_xy=True).transform(500_500, 5_000_000)
    other = Affine(10, 0, corner[0], 0, -10, corner[1])
    scenes = [
        write_raster(tmp_path / "a.tif", ground()),
        write_raster(tmp_path / "b.tif", ground(), crs="EPSG:32632", transform=other),
    ]
    chips = chips_of(scenes, tile=32)
    expected, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(
        shapely.union_all([chip.geometry for chip in chips])
    )
    assert area_of(chips) == pytest.approx(abs(expected), rel=0.015)


def test_a_footprint_has_the_area_that_is_imaged(tmp_path):
    pixels = ground()
    pixels[..., :20] = 0
    shapes = [pixel_box(90.5, 40, 130, 50), pixel_box(10, 40, 30.5, 50), pixel_box(2, 40, 8, 50)]
    chips = chips_of(write_raster(tmp_path / "a.tif", pixels), features=write_vector(tmp_path / "f.gpkg", shapes))
    assert [(chip.status, chip.area_m2) for chip in chips] == [("ok", 9500), ("ok", 10_500), ("nodata", 0)]


def test_a_footprint_is_cut_from_the_scene_that_shows_it_best(tmp_path):
    def scene(name, cols, classes):
        bands = np.concatenate([ground(100, 300), classes[None]]).astype("uint16")
        return write_raster(
            tmp_path / name, bands * (classes > 0), names=["red", "green", "blue", "SCL"], transform=shifted(cols)
        )

    clear, cloudy_then_empty = np.full((100, 300), 4), np.full((100, 300), 4)
    cloudy_then_empty[:, 140:160], cloudy_then_empty[:, 250:] = 9, 0
    scenes = [scene("a.tif", 0, cloudy_then_empty), scene("b.tif", 100, clear), scene("none.tif", 900, clear)]
    plots = write_vector(tmp_path / "f.gpkg", [pixel_box(col, 48, col + 4, 52) for col in (50, 148, 200, 240, 270)])
    options = {"features": plots, "offset": 0, "range": (0, 0.03)}
    results = eojev.run(scenes, TASK, model=ChannelModel(), out=tmp_path / "run", **options)
    assert results.table["scene"].to_pylist() == [0, 1, 0, 1, 1]


def test_polygons_from_far_away_select_and_label_nothing(tmp_path):
    scene = write_raster(tmp_path / "a.tif", ground(64, 64))
    shapes = [in_degrees(pixel_box(2, 2, 30, 30)), *FAR_AWAY]
    file = write_vector(tmp_path / "a.geojson", shapes, "EPSG:4326", colour=["red", "blue", "blue", "blue"])
    assert [chip.id for chip in chips_of(scene, tile=32, aoi=file)] == ["r0_c0"]
    footprints = chips_of(scene, features=file)
    assert [chip.message for chip in footprints] == [None] + ["outside the imagery"] * 3
    assert not any(chip.geometry and chip.geometry.intersects(pixel_box(0, 0, 64, 64)) for chip in footprints[1:])
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=32)
    assert eojev.apply(results, labels=file).table["label"].to_pylist() == ["red", None, None, None]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_polygon_as_wide_as_the_world_keeps_its_edge(tmp_path, crs):
    scene = write_raster(tmp_path / "a.tif", ground(64, 64))
    north = shapely.box(-179, in_degrees(pixel_box(0, 0, 64, 64)).centroid.y, 179, 80)
    placed = shapely.transform(
        north, pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False
    )
    file = write_vector(tmp_path / "a.gpkg", [placed], crs, colour=["red"])
    assert area_of(chips_of(scene, tile=32, aoi=file)) == 640 * 320
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=32)
    assert eojev.apply(results, labels=file).table["label"].to_pylist() == ["red", "red", None, None]


def test_an_absurd_number_of_chips_is_refused_but_not_a_small_area_of_them(tmp_path):
    scene = write_raster(tmp_path / "a.tif", np.ones((6000, 6000), "uint8"), compress="lzw")
    large, small = (write_vector(tmp_path / f"{side}.gpkg", [pixel_box(0, 0, side, side)]) for side in (5000, 2))
    for aoi in (None, large):
        with pytest.raises(DecisionError, match=r"chips, and a run takes 20,000,000; give a larger --stride"):
            chips_of(scene, tile=64, stride=1, aoi=aoi)
    assert len(chips_of(scene, tile=64, stride=1, aoi=small)) == 4


def test_scenes_of_one_extent_are_not_taken_for_a_mosaic_unseen(tmp_path):
    scenes = [write_raster(tmp_path / f"{name}.tif", ground()) for name in "ab"]
    with pytest.raises(DecisionError, match="may be two dates"):
        chips_of(scenes, features=write_vector(tmp_path / "f.gpkg", [pixel_box(5, 5, 9, 9)]))


def test_ground_under_a_skipped_tile_is_counted_by_the_next_scene(tmp_path):
    def scene(name, cols, classes):
        bands = np.concatenate([ground(32, 64), np.tile(np.repeat(classes, 32), (1, 32, 1))]).astype("uint8")
        return write_raster(tmp_path / name, bands, names=["red", "green", "blue", "SCL"], transform=shifted(cols))

    chips = chips_of([scene("a.tif", 0, [4, 9]), scene("b.tif", 20, [4, 4])], tile=32, max_cloud=0.2)
    assert [chip.area_m2 / 3200 for chip in chips if chip.status == "ok"] == [32, 20, 32]
