"""Tiles and places, against the scene's own pixels and the run's own geometry."""

import io

import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image

import eojev
from eojev.workbench.chip_map import NO_CHIP, ChipMap
from eojev.workbench.plane import TILE, Plane
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import NORTH_UP, ground, patchwork, write_raster, write_vector


def imagery(client, zoom=0, column=0, row=0, view=0, sheet=0):
    tile = client.get("imagery", zoom=zoom, column=column, row=row, view=view, sheet=sheet)
    return np.asarray(Image.open(io.BytesIO(tile.content)))


def run_on(source, folder, **options):
    return eojev.run(source, TASK, model=ChannelModel(), out=folder / "run", **options)


def test_imagery_has_the_scenes_own_pixels_and_is_clear_without_data(start, tmp_path):
    pixels = ground(100, 300)
    pixels[:, :10] = 0
    _, client = start(run_on(write_raster(tmp_path / "a.tif", pixels, nodata=0), tmp_path, tile=50))
    tile = imagery(client, column=1)
    assert np.array_equal(tile[10:100, :44, :3], pixels[:, 10:, 256:].transpose(1, 2, 0))
    assert np.count_nonzero(tile[..., 3]) == 90 * 44


def test_a_far_view_comes_from_the_backdrop_and_looks_like_the_file(start, tmp_path, monkeypatch):
    colours = np.random.default_rng(0).integers(40, 200, (8, 8, 3))
    _, client = start(run_on(write_raster(tmp_path / "a.tif", patchwork(colours, 200)), tmp_path, tile=800))
    quick = imagery(client, zoom=-3)
    monkeypatch.setattr("eojev.workbench.imagery_tiles.FINEST_ZOOM_OF_AN_OVERVIEW", -99)
    plain = imagery(client, zoom=-3)
    assert 0 < np.abs(quick.astype(int) - plain).mean() < 1.5


def sources(folder):
    scene = write_raster(folder / "a.tif", ground(100, 130))
    in_degrees = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 15, 0, -1e-4, 60)}
    next_zone = {"crs": "EPSG:32634", "transform": Affine(10, 0, 30_000, 0, -10, 5_017_000)}
    shapes = shapely.buffer(shapely.points([(500_300, 4_999_700), (500_900, 4_999_400)]), 200)
    return {
        "tiles": (scene, {}),
        "degrees": (write_raster(folder / "b.tif", ground(100, 130), **in_degrees), {}),
        "neighbours": (
            [scene, write_raster(folder / "c.tif", ground(50, 50), transform=NORTH_UP @ Affine.translation(140, 9))],
            {},
        ),
        "two zones": ([scene, write_raster(folder / "d.tif", ground(50, 50), **next_zone)], {}),
        "footprints": (scene, {"features": write_vector(folder / "f.gpkg", shapes)}),
    }


@pytest.mark.parametrize("kind", ["tiles", "degrees", "neighbours", "two zones", "footprints"])
def test_each_pixel_of_a_layer_shows_the_chip_whose_geometry_holds_it(kind, tmp_path):
    source, options = sources(tmp_path)[kind]
    results = run_on(source, tmp_path, tile=16, **options)
    plane = Plane.of(results.manifest)
    chip_map = ChipMap(results, plane)
    shapes = plane.placed(shapely.from_wkb(results.table["geometry"].to_numpy()), results.manifest.crs)
    for zoom in (0,) if kind == "footprints" else (1, -2):
        xs, ys = np.meshgrid(*[(np.arange(TILE) + 0.5) * 2.0**-zoom] * 2)
        plain = np.full((TILE, TILE), NO_CHIP)
        for chip, shape in enumerate(shapes):
            plain[shapely.contains_xy(shape, xs, ys)] = chip
        drawn = chip_map.tile(0, zoom, 0, 0)[1:, 1:]
        assert np.count_nonzero(drawn != plain) <= (0.25 if zoom < 0 else 0.01) * np.count_nonzero(plain != NO_CHIP)
    for chip, centre in enumerate(shapely.centroid(shapes)):
        assert chip_map.nearest(centre.x, centre.y, 0, sheet=0) == chip


def test_overlapping_tiles_share_out_the_ground_and_dates_have_their_own_sheets(start, tmp_path):
    scenes = [write_raster(tmp_path / f"a_2024060{day}.tif", ground(32, 32, day)) for day in (1, 2)]
    _, client = start(run_on(scenes, tmp_path, tile=16, stride=8))
    places = [(1, 0), (11, 0), (13, 0), (31, 1)]
    found = [client.get("place", x=x, y=1, reach=0, sheet=sheet).json()["ask"]["id"] for x, sheet in places]
    assert [id.partition("/")[2] for id in found] == ["r0_c0", "r0_c0", "r0_c1", "r0_c2"]
    assert found[0].partition("/")[0] != found[3].partition("/")[0]
    assert np.array_equal(imagery(client, sheet=1)[:32, :32, :3], ground(32, 32, 2).transpose(1, 2, 0))
