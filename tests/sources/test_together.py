"""Tiles that are read together, against the same tiles read one by one."""

import numpy as np
import pytest
from affine import Affine

from eojev.sources.kinds import open_source
from eojev.sources.read_ahead import read_ahead
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Viewer
from eojev.tasks.task import Task
from tests.support.models import TASK
from tests.support.scenes import NORTH_UP, ground, write_raster

BANDS = ("B04", "B03", "B02", "B08")
SENTINEL = {"sensor": "sentinel2-l2a", "offset": 0}


def reflectance(seed):
    """With a swath's edge, a hole, and a band that lacks a few pixels of its own."""
    values = np.random.default_rng(seed).integers(200, 2500, (4, 90, 150), np.uint16)
    rows, cols = np.indices(values.shape[1:])
    values[:, rows + cols < 50] = 0
    values[:, 60:70, 100:120] = 0
    values[3, 40:44, 60:64] = 0
    return values


def scene(folder):
    return [write_raster(folder / "a.tif", reflectance(0), names=BANDS, nodata=0)], SENTINEL


def photo_with_a_border(folder):
    pixels = ground(300, 300)
    pixels[:, :, :70] = pixels[:, :45] = 255
    return [write_raster(folder / "a.tif", pixels)], {}


def overlapping_scenes(folder):
    beside = NORTH_UP @ Affine.translation(100, 20)
    second = write_raster(folder / "b.tif", reflectance(1), names=BANDS, transform=beside)
    return [write_raster(folder / "a.tif", reflectance(0), names=BANDS), second], SENTINEL


def two_views(folder):
    files = {name: write_raster(folder / f"{name}.tif", ground(seed=seed)) for seed, name in enumerate(("pre", "post"))}
    return files, {}


def coarser_band(folder):
    for name, band in zip(BANDS, reflectance(0), strict=True):
        write_raster(folder / "product" / f"S2_{name}.tif", band)
    write_raster(folder / "product/S2_B11.tif", reflectance(1)[0, ::2, ::2], transform=NORTH_UP @ Affine.scale(2))
    return [folder / "product"], SENTINEL


@pytest.mark.parametrize("stride", [16, 11])
@pytest.mark.parametrize("make", [scene, photo_with_a_border, overlapping_scenes, two_views, coarser_band])
def test_tiles_are_the_same_together_as_alone(tmp_path, monkeypatch, make, stride):
    inputs, options = make(tmp_path)
    source = open_source(SourceSpec.parse(inputs, tile=16, stride=stride, **options), Task.load(TASK))
    calls, look_together = [], Viewer.look_together
    monkeypatch.setattr(Viewer, "look_together", lambda *given: calls.append(given) or look_together(*given))
    together = list(read_ahead(source, range(len(source)), band_statistics=True))
    assert 0 < len(calls) < len(source) / 4
    for index, chip in enumerate(together):
        np.testing.assert_equal(comparable(chip), comparable(source.read(index, band_statistics=True)))


def test_a_white_border_is_fill_also_where_one_group_is_the_whole_picture(tmp_path):
    pixels = ground(256, 512)
    pixels[:, :, :100] = 255
    photo = write_raster(tmp_path / "a.tif", pixels, crs=None)
    source = open_source(SourceSpec.parse(photo, tile=256), Task.load(TASK))
    assert [chip.valid_fraction for chip in source.read_together([0, 1])] == [156 / 256, 1]


def comparable(chip):
    features = {feature.name: values for feature, values in chip.features.items()}
    return vars(chip) | {"features": features, "geometry": chip.geometry.wkb}
