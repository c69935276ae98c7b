import logging

import numpy as np
import pytest
from PIL import Image
from rasterio.windows import Window
from scipy import ndimage

import eojev
from eojev.imagery import fill_regions
from eojev.imagery.fill import BLACK
from eojev.imagery.mirror import mirrored_into_gaps
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import chips_of, diamond, ground, write_raster

SIDE = 160
SURVEY = diamond(SIDE)


def valid_pixels(path, tile=32):
    return sum(chip.area_m2 for chip in chips_of(path, tile=tile)) / 100


@pytest.mark.parametrize(("dtype", "fill"), [("uint8", 0), ("uint8", 255), ("uint16", 0), ("uint16", 65535)])
def test_a_border_is_fill_and_the_same_value_inside_is_ground(tmp_path, dtype, fill, caplog):
    photo = np.where(SURVEY, ground(SIDE, SIDE).astype(dtype), fill).astype(dtype)
    is_deep_shadow = (dtype, fill) == ("uint16", 0)
    photo[:, 55:105, 55:105] = np.random.default_rng(0).integers(0, 4, (50, 50)) if is_deep_shadow else fill
    path = write_raster(tmp_path / "a.tif", photo)
    assert valid_pixels(path) == SURVEY.sum()
    with caplog.at_level(logging.WARNING):
        eojev.run(path, TASK, model=ChannelModel(), out=tmp_path / "run", tile=80)
    assert f"border ({fill}) is taken for fill" in caplog.text


@pytest.mark.parametrize("fill", [0, 255])
def test_a_border_that_jpeg_has_blurred(tmp_path, fill):
    survey = diamond(512)
    smooth = ndimage.uniform_filter(ground(512, 512), (1, 5, 5)) + 40
    path = write_raster(tmp_path / "a.tif", np.where(survey, smooth, fill).astype("uint8"), compress="jpeg", tiled=True)
    assert valid_pixels(path, 128) == pytest.approx(survey.sum(), rel=0.02)


def with_white(share):
    return np.rint(ground(SIDE, SIDE) * (1 - share) + 255 * share).astype("uint8")


@pytest.mark.parametrize(
    "share",
    [
        pytest.param(np.clip(3 - np.arange(SIDE) / 20, 0, 1)[:, None] * np.ones(SIDE), id="cloud"),
        pytest.param(np.pad(np.random.default_rng(0).uniform(0.95, 1.1, (50, SIDE)), ((0, 110), (0, 0))), id="snow"),
        pytest.param(np.pad(np.ones((40, 40)), ((0, 120), (0, 120))), id="roof"),
    ],
)
def test_white_ground_at_the_edge_is_not_fill(tmp_path, share):
    assert valid_pixels(write_raster(tmp_path / "a.tif", with_white(share.clip(0, 1)))) == SIDE**2


def test_a_plain_picture_keeps_its_white_background(tmp_path):
    picture = np.where(SURVEY, ground(SIDE, SIDE), 255).astype("uint8").transpose(1, 2, 0)
    Image.fromarray(picture).save(tmp_path / "a.png")
    assert np.array_equal(eojev.read(tmp_path / "a.png"), picture)
    assert chips_of(tmp_path / "a.png", tile=32)[0].status == "nodata"


def test_a_missing_map_tile_is_a_hole(tmp_path):
    photo = ground(400, 400)
    photo[:, 64:320, 64:320] = 0
    assert valid_pixels(write_raster(tmp_path / "a.tif", photo), 64) == 400**2 - 256**2


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_alpha_of_zero_and_one(tmp_path, dtype):
    values = np.concatenate([ground(SIDE, SIDE), SURVEY[None]]).astype(dtype)
    assert valid_pixels(write_raster(tmp_path / "a.tif", values, photometric="RGB", alpha="YES")) == SURVEY.sum()


@pytest.mark.parametrize("seed", range(4))
def test_regions_by_window_equal_those_of_the_whole_image(seed, monkeypatch):
    monkeypatch.setattr(fill_regions, "BLOCK", 24)
    monkeypatch.setattr(fill_regions, "SHORTEST_BLACK_HOLE", 30)
    rng = np.random.default_rng(seed)
    black = ndimage.gaussian_filter(rng.normal(size=(150, 170)), 3) > 0.02
    labels, _ = ndimage.label(black)
    expected = np.zeros_like(black)
    for label, spans in enumerate(ndimage.find_objects(labels), 1):
        at_the_edge = any(span.start == 0 or span.stop == size for span, size in zip(spans, black.shape, strict=True))
        if at_the_edge or max(span.stop - span.start for span in spans) >= 30:
            expected |= labels == label
    assert expected.any() and (black & ~expected).any()
    regions = fill_regions.FillRegions(object(), lambda window: ~black[window.toslices()][None], black.shape, BLACK)
    for col, row, width, height in rng.integers(1, 70, (40, 4)).tolist():
        window = Window(col, row, width, height)
        assert np.array_equal(regions.within(window, black[window.toslices()]), expected[window.toslices()])


@pytest.mark.parametrize(("height", "width"), [(16, 3), (5, 16), (6, 7), (1, 1)])
def test_mirroring_equals_numpy_s_padding(height, width):
    pixels = ground(16, 16).transpose(1, 2, 0)
    valid = np.zeros((16, 16), bool)
    valid[:height, :width] = True
    expected = np.pad(pixels[:height, :width], ((0, 16 - height), (0, 16 - width), (0, 0)), "symmetric")
    assert np.array_equal(mirrored_into_gaps(pixels * valid[..., None], valid), expected)
    assert np.array_equal(mirrored_into_gaps(pixels[::-1, ::-1], valid[::-1, ::-1]), expected[::-1, ::-1])


def test_no_chip_shows_black_where_there_is_no_data(tmp_path):
    path = write_raster(tmp_path / "a.tif", ground(SIDE, SIDE) * SURVEY)
    chips = [chip for tile in (48, 200) for chip in chips_of(path, tile=tile) if chip.status == "ok"]
    assert sum(chip.valid_fraction < 1 for chip in chips) > 8
    assert min(np.min(chip.images[0]) for chip in chips) >= 20


def test_a_tile_at_a_border_moves_onto_the_ground_beside_it(tmp_path):
    photo = ground(16, 64)
    photo[..., :13] = photo[..., 50:] = 0
    first, _, _, last = chips_of(write_raster(tmp_path / "a.tif", photo), tile=16)
    for chip, start, own in [(first, 13, slice(0, 3)), (last, 34, slice(14, 16))]:
        assert np.array_equal(chip.images[0], photo[..., start : start + 16].transpose(1, 2, 0))
        assert chip.own_pixels[:, own].all()
        assert chip.own_pixels.sum() * 100 == chip.area_m2


def test_the_dark_rim_of_a_swath_does_not_become_a_line():
    pixels = ground(16, 16).transpose(1, 2, 0).copy()
    pixels[:, 9] //= 8
    assert mirrored_into_gaps(pixels, np.tile(np.arange(16) < 10, (16, 1))).min() >= 20


@pytest.mark.parametrize("widths", [((4, 4), (4, 4)), ((0, 0), (0, 30)), ((0, 20), (0, 20))])
def test_a_white_frame_or_margin(tmp_path, widths):
    photo = np.pad(ground(), ((0, 0), *widths), constant_values=255)
    assert valid_pixels(write_raster(tmp_path / "a.tif", photo)) == 100**2


@pytest.mark.parametrize(("dtype", "fill", "scale"), [("uint8", 255, 1), ("uint16", 65535, 9), ("float32", 1, 1e-3)])
def test_one_corner_that_is_cut_off(tmp_path, dtype, fill, scale):
    survey = np.indices((SIDE, SIDE)).sum(0) > 60
    photo = np.where(survey, ground(SIDE, SIDE).astype(dtype) * scale, fill).astype(dtype)
    assert valid_pixels(write_raster(tmp_path / "a.tif", photo)) == survey.sum()


@pytest.mark.parametrize("names", [["red", "green", "blue"], ["red", "green", "blue", "nir"]])
def test_a_masked_cloud_in_deep_pixels_is_a_hole(tmp_path, names):
    values = np.resize(ground(SIDE, SIDE).astype("uint16") * 9, (len(names), SIDE, SIDE))
    values[:, 50:90, 50:90] = 0
    assert valid_pixels(write_raster(tmp_path / "a.tif", values, names=names)) == SIDE**2 - 40**2


def test_a_tile_that_is_all_transparent(tmp_path):
    values = np.concatenate([ground(), np.zeros((1, 100, 100), "uint8")])
    assert valid_pixels(write_raster(tmp_path / "a.tif", values, photometric="RGB", alpha="YES")) == 0


@pytest.mark.parametrize(("fill", "declared"), [(0, 255), (255, 0)])
def test_a_border_beside_another_declared_value(tmp_path, fill, declared):
    photo = np.where(SURVEY, ground(SIDE, SIDE), fill).astype("uint8")
    assert valid_pixels(write_raster(tmp_path / "a.tif", photo, nodata=declared)) == SURVEY.sum()
