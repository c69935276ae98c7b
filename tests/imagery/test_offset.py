"""Sentinel-2's offset, where no metadata gives it."""

import numpy as np
import pytest
from affine import Affine

import eojev
from d3_runtime import DecisionError
from tests.support.scenes import NORTH_UP, chips_of, pixel_box, write_raster, write_vector

BANDS = ["B02", "B03", "B04", "B8A", "B11", "B12"]
FOREST = [300, 500, 275, 3500, 1500, 700]
SAND = [1400, 1800, 2200, 2800, 3500, 3000]
WATER = [500, 400, 275, 60, 30, 20]


def scene(spectrum, offset=0, side=40):
    return np.tile(np.array(spectrum, "uint16")[:, None, None] + offset, (1, side, side))


def red_of(tmp_path, values):
    return eojev.read(write_raster(tmp_path / "a.tif", values, names=BANDS)).getpixel((30, 30))[0]


def test_dark_ground_rules_it_out_and_water_rules_it_in(tmp_path):
    assert red_of(tmp_path, scene(FOREST)) == 26
    with_a_lake = scene(FOREST, 1000)
    with_a_lake[:, :10, :10] = scene(WATER, 1000, 10)
    assert red_of(tmp_path, with_a_lake) == 26


@pytest.mark.parametrize("values", [scene(SAND), scene(SAND, 1000), scene(FOREST, 1000)])
def test_ground_that_proves_nothing_is_asked_about(tmp_path, values):
    with pytest.raises(DecisionError, match="do not prove it"):
        red_of(tmp_path, values)


def test_the_blended_edge_of_a_swath_proves_nothing(tmp_path):
    values = scene(FOREST, 1000)
    values[..., :28] = 0
    values[..., 28] = 200
    with pytest.raises(DecisionError, match="do not prove it"):
        red_of(tmp_path, values)


@pytest.mark.parametrize("how", ["tiles", "aoi", "folder"])
def test_each_scene_has_its_own(tmp_path, how):
    east = NORTH_UP @ Affine.translation(40, 0)
    write_raster(tmp_path / "scenes/old.tif", scene(FOREST), names=BANDS)
    write_raster(tmp_path / "scenes/new.tif", scene(WATER, 1000), names=BANDS, transform=east)
    aoi = write_vector(tmp_path / "aoi.gpkg", [pixel_box(0, 0, 80, 40)])
    options = {"tiles": {"tile": 40}, "aoi": {"tile": 40, "aoi": aoi}, "folder": {}}[how]
    assert [chip.images[0].getpixel((5, 5))[0] for chip in chips_of(tmp_path / "scenes", **options)] == [26, 26]


def test_a_neighbour_s_proof_is_none_for_a_bright_chip(tmp_path):
    write_raster(tmp_path / "dark.tif", scene(FOREST), names=BANDS)
    write_raster(tmp_path / "bright.tif", scene(FOREST, 1000), names=BANDS)
    with pytest.raises(DecisionError, match=r"bright\.tif: no metadata"):
        chips_of(tmp_path)


def test_a_band_of_statistics_proves_nothing(tmp_path):
    path = write_raster(
        tmp_path / "a.tif", np.concatenate([scene(WATER, 1000), scene([300])]), names=[*BANDS, "B08_std"]
    )
    assert eojev.read(path).getpixel((5, 5))[0] == 26


def test_reflectance_that_still_holds_the_offset_is_asked_about(tmp_path):
    path = write_raster(tmp_path / "a.tif", scene(WATER, 1000) / 1e4, names=BANDS)
    with pytest.raises(DecisionError, match=r"--scale 1 --offset -0\.1"):
        eojev.read(path)
    assert eojev.read(path, scale=1, offset=-0.1).getpixel((5, 5))[0] == pytest.approx(25.5, abs=0.5)
