"""Each product's scaling, band order and band names."""

import json
import math

import numpy as np
import pytest
import rasterio

import eojev
from d3_runtime import DecisionError
from eojev.imagery.band_names import meanings
from tests.imagery.test_sensors import TRUE_COLOUR, colour, flat
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import chips_of, ground, write_raster

RED, GREEN, BLUE, NIR = 550, 1100, 1650, 3000
DECIBELS = np.array([-10.0, -15.0])
RADAR_COLOUR = [153, 153, 85]


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        (
            "red",
            ["red", "r", "band 4 (red)", "b4_red", "red-668", "red 668nm", "665 nm", "0.665 micrometers", "sr_red"],
        ),
        ("B04", ["B04", "b04_10m", "b4, central wavelength 665 nm", "20230601t100000_t33uuu_b4", "b4 (665)"]),
        ("rededge", ["red edge", "rededge", "red_edge-717", "red-edge 1"]),
        ("nir", ["nir", "near infrared", "near infra-red", "nir-842"]),
        ("VH", ["VH", "sigma0_vh_db", "gamma0_vh"]),
    ],
)
def test_spellings(meaning, names):
    for name in names:
        assert meaning in meanings(name), name
        assert ("red" in meanings(name)) == (meaning == "red") or meaning == "B04", name


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["B02_10m", "B03_10m", "B04_10m", "B08_10m"], [BLUE, GREEN, RED, NIR]),
        (["Band 8 (NIR)", "Band 4 (Red)", "Band 3 (Green)", "Band 2 (Blue)"], [NIR, RED, GREEN, BLUE]),
        (["blue", "green", "red"], [BLUE, GREEN, RED]),
        (["Blue-444", "Blue-475", "Green-531", "Green-560", "Red-650", "Red-668"], [9, BLUE, 9, GREEN, 9, RED]),
        (["Coastal blue", "Blue", "Green I", "Green", "Red Edge", "Red"], [9, BLUE, 9, GREEN, 9, RED]),
    ],
)
def test_descriptions_pick_the_bands_and_their_brightness(tmp_path, names, values):
    path = write_raster(tmp_path / "a.tif", flat(values), names=names)
    assert colour(path, sensor="sentinel2-l2a", offset=0) == TRUE_COLOUR
    numbers = [values.index(value) + 1 for value in (RED, GREEN, BLUE)]
    assert colour(path, sensor="sentinel2-l2a", offset=0, bands=numbers) == TRUE_COLOUR


def test_two_dates_in_one_stack_are_not_guessed_between(tmp_path):
    names = [f"{date}_{colour}" for date in ("may", "june") for colour in ("red", "green", "blue")]
    with pytest.raises(DecisionError, match="--bands"):
        eojev.read(write_raster(tmp_path / "a.tif", flat([1, 2, 3, 4, 5, 6]), names=names))


@pytest.mark.parametrize("values", [[BLUE, GREEN, RED, NIR], [9, BLUE, 9, GREEN, 9, RED, 9, NIR]])
def test_planetscope_starts_with_blue_whatever_its_tags_say(tmp_path, values):
    path = write_raster(tmp_path / "20230601_093012_42_2427_3B_AnalyticMS_SR_clip.tif", flat(values), photometric="RGB")
    assert colour(path) == TRUE_COLOUR
    assert colour(path.rename(tmp_path / "composite.tif"), sensor="planetscope") == TRUE_COLOUR
    with pytest.raises(DecisionError, match="--bands"):
        eojev.read(tmp_path / "composite.tif")
    red, green, blue = colour((tmp_path / "composite.tif").rename(tmp_path / "a_3B_AnalyticMS.tif"))
    assert red < green < blue


@pytest.mark.parametrize("product", ["L30", "S30"])
def test_hls_has_no_offset_and_its_own_cloud_mask(tmp_path, product):
    for band, value in {"B02": BLUE, "B03": GREEN, "B04": RED, "B11": 1010, "Fmask": 0b10}.items():
        write_raster(tmp_path / f"HLS.{product}.T33UWR.2023152T095512.v2.0.{band}.tif", flat([value], "int16"))
    assert colour(tmp_path) == TRUE_COLOUR
    assert chips_of(tmp_path, TASK | {"state": "{sensor} {date}"})[0].state == "HLS 2023-06-01"
    assert chips_of(tmp_path, max_cloud=0.5)[0].message == "too cloudy"


@pytest.mark.parametrize(
    ("product", "red", "dtype", "gains", "bias"),
    [("LC09_L1TP", 4, "uint16", [2e-5] * 3, -0.1), ("LT05_L1TP", 3, "uint8", [1e-3, 2e-3, 5e-4], -0.0025)],
)
def test_landsat_level_1_follows_its_mtl_file(tmp_path, product, red, dtype, gains, bias):
    lines = ["SUN_ELEVATION = 30.0"]
    for number, gain, reflectance in zip((red, red - 1, red - 2), gains, (0.055, 0.11, 0.165), strict=True):
        stored = round((reflectance * math.sin(math.radians(30)) - bias) / gain)
        write_raster(tmp_path / f"{product}_191025_20230601_B{number}.TIF", flat([stored], dtype))
        lines += [f"REFLECTANCE_MULT_BAND_{number} = {gain:.4E}", f"REFLECTANCE_ADD_BAND_{number} = {bias}"]
    (mtl := tmp_path / f"{product}_MTL.txt").write_text("\n".join(lines))
    assert colour(tmp_path) == colour(tmp_path, sensor="landsat-c2") == pytest.approx(TRUE_COLOUR, abs=1)
    mtl.unlink()
    assert colour(tmp_path) == pytest.approx([26, 51, 76] if dtype == "uint16" else [30, 29, 170], abs=1)


def test_a_task_adds_a_sensor_of_its_own(tmp_path):
    path = write_raster(tmp_path / "a.tif", flat(np.array([NIR, GREEN, RED, BLUE]) * 2 + 100))
    sensor = {"name": "Kite", "bands": ["nir", "green", "red", "blue"], "scale": "0.00005", "offset": -100}
    task = TASK | {"state": "{sensor}", "render": {"sensor": sensor}}
    eojev.run(path, task, model=(model := ChannelModel()), out=tmp_path / "run", tile=12)
    assert (model.requests[0].state, model.requests[0].pictures[0].pixels[0, 0].tolist()) == ("Kite", TRUE_COLOUR)
    assert eojev.review(tmp_path / "run", tmp_path / "a.html", random=1) == 1
    with pytest.raises(DecisionError, match="did you mean 'bands'"):
        eojev.Task.load(TASK | {"render": {"sensor": {"name": "Kite", "band": []}}})


def test_radar_as_amplitude(tmp_path):
    amplitude = flat(10 ** (DECIBELS / 20), "float32")
    named = write_raster(tmp_path / "S1A_IW_20190917T180142_DVP_RTC10_G_gauned.tif", amplitude, names=["VV", "VH"])
    assert colour(named) == colour(named, sensor="sentinel1") == RADAR_COLOUR
    with pytest.raises(DecisionError, match="may be amplitude"):
        eojev.read(amplitude, sensor="sentinel1")
    assert colour(amplitude, sensor="sentinel1-amplitude") == RADAR_COLOUR


@pytest.mark.parametrize(
    ("values", "dtype", "scale", "offset"),
    [(DECIBELS, "int16", 0.01, 0), (DECIBELS, "uint8", 0.2, -40), (10 ** (DECIBELS / 10), "uint16", 1e-5, 0)],
)
def test_radar_packed_into_integers(tmp_path, values, dtype, scale, offset):
    path = write_raster(tmp_path / "a.tif", flat(np.rint((values - offset) / scale), dtype), names=["VV", "VH"])
    if dtype != "uint8":
        with pytest.raises(DecisionError, match="Give --scale"):
            eojev.read(path)
        assert colour(path, scale=scale) == RADAR_COLOUR
    with rasterio.open(path, "r+") as dataset:
        dataset.scales, dataset.offsets = [scale] * 2, [offset] * 2
    assert colour(path) == RADAR_COLOUR


def stac_item(path, assets):
    item = {"type": "Feature", "stac_version": "1.1.0", "id": "x", "collection": "sentinel-2-l2a", "geometry": None}
    path.write_text(
        json.dumps(item | {"properties": {"datetime": "2024-01-01T00:00:00Z"}, "links": [], "assets": assets})
    )
    return path


def test_stac_1_1_names_and_scales_bands(tmp_path):
    values = {"blue": BLUE, "green": GREEN, "red": RED}
    scaling = {"raster:scale": 1e-4, "raster:offset": -0.1}
    bands = [{"name": f"b{number}", "eo:common_name": name} | scaling for number, name in enumerate(values, 1)]
    write_raster(tmp_path / "all.tif", flat(list(values.values())) + 1000)
    assert colour(stac_item(tmp_path / "a.json", {"ortho": {"href": "all.tif", "bands": bands}})) == TRUE_COLOUR
    assets = {}
    for number, (name, value) in enumerate(values.items()):
        write_raster(tmp_path / f"{number}.tif", flat([value + 1000]))
        assets[f"asset-{number}"] = {"href": f"{number}.tif", "bands": [{"eo:common_name": name} | scaling]}
    assert colour(stac_item(tmp_path / "b.json", assets)) == TRUE_COLOUR


def test_stac_bands_are_read_at_their_finest_in_whatever_order_they_are_listed(tmp_path):
    assets = {}
    for metres in (60, 10, 20):
        write_raster(tmp_path / f"{metres}.tif", ground(120 // metres, 120 // metres)[0] * np.uint16(10))
        for band in ("B02", "B03", "B04"):
            assets[f"{band}_{metres}m"] = {"href": f"{metres}.tif", "bands": [{"name": band}]}
    assert eojev.read(stac_item(tmp_path / "a.json", assets)).size == (12, 12)


@pytest.mark.parametrize(
    ("store", "options", "shade"),
    [
        (lambda values: values / 1e4, {"sensor": "sentinel2-l2a", "scale": 1e-4}, "black"),
        (lambda values: values, {"sensor": "sentinel2-l2a", "offset": 0, "range": (0, 3000)}, "black"),
        (lambda values: values, {"sensor": "landsat-c2"}, "black"),
        (lambda values: values, {"range": (0, 0.3)}, "white"),
        (lambda values: (values / 1e4 + 0.2) / 2.75e-5, {"sensor": "sentinel2-l2a", "offset": 0}, "white"),
    ],
)
def test_a_recipe_that_leaves_nothing_to_see_stops(tmp_path, store, options, shade):
    path = write_raster(tmp_path / "a.tif", store(ground() * 10.0), names=["red", "green", "blue"])
    with pytest.raises(DecisionError, match=f"would be all {shade}"):
        eojev.read(path, **options)


def test_desert_and_a_cloud_among_chips_are_rightly_white(tmp_path):
    assert colour(ground() * np.uint16(10) + 3000, sensor="sentinel2-l2a", offset=0, bands="1,2,3") == [255] * 3
    for name, base in {"cloud": 9000, "field": 0}.items():
        write_raster(tmp_path / f"{name}.tif", ground() * np.uint16(10) + base, names=["red", "green", "blue"])
    for tile in (None, 100):
        assert [chip.status for chip in chips_of(tmp_path, tile=tile, sensor="sentinel2-l2a", offset=0)] == ["ok", "ok"]
