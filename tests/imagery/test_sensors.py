import json
import logging

import numpy as np
import pytest
import rasterio
from affine import Affine

import eojev
from d3_runtime import DecisionError, ImageError
from tests.support.models import TASK
from tests.support.scenes import NORTH_UP, chips_of, write_raster

S2_ORDER = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
REFLECTANCE = dict.fromkeys(S2_ORDER, 2000) | {"B04": 550, "B03": 1100, "B02": 1650, "B10": 12, "B12": 40}
TRUE_COLOUR = [51, 102, 153]  # 0.055, 0.11 and 0.165 on a scale of 0 to 0.275
XML = "<r><PROCESSING_BASELINE>04.00</PROCESSING_BASELINE><BOA_ADD_OFFSET band_id='0'>-1000</BOA_ADD_OFFSET></r>"


def flat(values, dtype="uint16", side=12):
    return np.broadcast_to(np.array(values, dtype)[:, None, None], (len(values), side, side))


def stack(path, order=S2_ORDER, offset=0, named=True, **options):
    return write_raster(
        path, flat([REFLECTANCE[band] + offset for band in order]), names=order if named else None, **options
    )


def colour(source, **options):
    return np.asarray(eojev.read(source, **options))[5, 5].tolist()


def band_files(folder, offset, pattern="T33UUU_20221005T115411_{}_10m.tif"):
    for band in ("B02", "B03", "B04"):
        write_raster(folder / pattern.format(band), flat([REFLECTANCE[band] + offset]))
    return folder


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_offset_is_found_from_the_darkest_band_and_reported(tmp_path, offset, caplog):
    with caplog.at_level(logging.WARNING):
        assert colour(stack(tmp_path / "a.tif", offset=offset)) == TRUE_COLOUR
    assert ("offset inferred" if offset else "no offset") in caplog.text


def test_bright_ground_is_not_taken_for_an_offset(tmp_path):
    names = ["B02", "B03", "B04", "B10"]
    assert (
        colour(write_raster(tmp_path / "a.tif", flat([1650, 1650, 1650, 12]), names=names), sensor="sentinel2-l1c")
        == [153] * 3
    )


def test_three_bright_bands_alone_cannot_decide(tmp_path):
    path = stack(tmp_path / "a.tif", ["B04", "B03", "B02"], offset=1000)
    with pytest.raises(ImageError, match="--offset -1000"):
        eojev.read(path, sensor="sentinel2-l2a")
    assert colour(path, sensor="sentinel2-l2a", offset=-1000) == TRUE_COLOUR
    with pytest.raises(DecisionError, match="stored units"):
        eojev.read(path, sensor="sentinel2-l2a", offset=-0.1)


def test_the_offset_comes_from_the_file_or_the_product_xml(tmp_path):
    with rasterio.open(path := stack(tmp_path / "a.tif", ["B04", "B03", "B02"], 1000), "r+") as dataset:
        dataset.scales, dataset.offsets = [1e-4] * 3, [-0.1] * 3
    assert colour(path, sensor="sentinel2-l2a") == TRUE_COLOUR
    safe = tmp_path / "S2A_MSIL2A_20221005T115411.SAFE"
    band_files(safe / "GRANULE/L2A/IMG_DATA/R10m", 1000)
    band_files(safe / "GRANULE/L2A/IMG_DATA/R60m", 5000, "T33UUU_20221005T115411_{}_60m.tif")
    (safe / "MTD_MSIL2A.xml").write_text(XML)
    assert colour(safe) == colour(safe / "GRANULE/L2A/IMG_DATA/R10m") == TRUE_COLOUR


def test_metadata_that_the_pixels_contradict_stops_unless_overridden(tmp_path):
    for band in ("B02", "B03", "B04"):
        write_raster(tmp_path / f"{band}.tif", flat([275]))
    (tmp_path / "MTD_MSIL2A.xml").write_text(XML)
    with pytest.raises(
        ImageError, match=r"MTD_MSIL2A\.xml gives an offset of -1000, but the darkest values are near 275"
    ):
        eojev.read(tmp_path)
    (chip,) = chips_of(tmp_path, TASK | {"render": {"offset": 0}})
    assert chip.images[0].getpixel((0, 0)) == (26, 26, 26)


@pytest.mark.parametrize("order", [S2_ORDER, [*S2_ORDER[:8], *S2_ORDER[9:], "B8A"]])
def test_an_unnamed_stack_in_either_order(tmp_path, order):
    path = stack(tmp_path / "a.tif", order, named=False)
    assert colour(path, sensor="sentinel2-l1c") == TRUE_COLOUR
    assert colour(path, sensor="sentinel2-l1c", bands="B12,B8A,B04") == [2, 93, 51]


def test_a_rendered_chip_passes_through_a_sensor_recipe():
    assert colour(flat([10, 20, 30], "uint8"), sensor="sentinel2-l2a", bands="B04,B03,B02") == [10, 20, 30]


@pytest.mark.parametrize(("product", "red"), [("LC08", 4), ("LE07", 3)])
def test_landsat_band_files(tmp_path, product, red):
    for number, reflectance in zip((red, red - 1, red - 2), (0.055, 0.11, 0.165), strict=True):
        name = f"{product}_L2SP_008059_20191201_20200825_02_T1_SR_B{number}.TIF"
        write_raster(tmp_path / name, flat([round((reflectance + 0.2) / 2.75e-5)]), nodata=0)
    assert colour(tmp_path) == TRUE_COLOUR


def test_radar_in_decibels_power_and_amplitude_looks_the_same_with_one_notice(tmp_path, caplog):
    decibels = np.array([-10.0, -15.0])
    for polarisation, value in zip(("HH", "HV"), 10 ** ((decibels + 83) / 20), strict=True):
        write_raster(tmp_path / "palsar" / f"N23W161_20_sl_{polarisation}_F02DAR.tif", flat([round(value)]))
    power = write_raster(tmp_path / "power.tif", flat(10 ** (decibels / 10), "float32"), names=["VV", "VH"])
    with caplog.at_level(logging.WARNING):
        assert colour(flat(decibels, "float32"), sensor="sentinel1") == [153, 153, 85]
    assert caplog.text.count("true-colour images only") == 1
    assert colour(power) == colour(tmp_path / "palsar") == [153, 153, 85]


@pytest.mark.parametrize("applied", [False, True])
def test_a_stac_item_with_relative_links(tmp_path, applied):
    band_files(tmp_path / "R10m", 0 if applied else 1000, "{}.tif")
    scaling = [{"scale": 0.0001, "offset": -0.1}]
    assets = {
        key: {"href": f"./R10m/{band}.tif", "eo:bands": [{"name": band}], "raster:bands": scaling}
        for key, band in {"aerosol": "B01", "red": "B04", "green": "B03", "blue": "B02"}.items()
    }
    properties = {"datetime": "2022-04-01T09:03:19Z", "earthsearch:boa_offset_applied": applied}
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "x", "collection": "sentinel-2-l2a", "geometry": None}
    (path := tmp_path / "item.json").write_text(
        json.dumps(item | {"properties": properties, "links": [], "assets": assets})
    )
    assert colour(path) == TRUE_COLOUR
    (chip,) = chips_of(path, TASK | {"state": "{sensor}, {gsd} m, {date}. {other}"}, tile=12)
    assert chip.state == "Sentinel-2, 10 m, 2022-04-01. {other}"
    path.write_text("{}")
    with pytest.raises(ImageError, match="not a STAC item"):
        eojev.read(path)


@pytest.mark.parametrize(("mask", "clear", "cloud"), [("SCL_20m", 4, 9), ("QA_PIXEL", 0b1000000, 0b1000)])
def test_a_coarser_cloud_mask_skips_cloudy_chips(tmp_path, mask, clear, cloud):
    band_files(tmp_path, 0)
    with pytest.raises(DecisionError, match="needs a cloud mask"):
        chips_of(tmp_path, tile=6, max_cloud=0.5)
    codes = np.full((6, 6), clear, np.uint16)
    codes[:3, 3:], codes[3, 0] = cloud, cloud
    write_raster(tmp_path / f"T33UUU_20221005T115411_{mask}.tif", codes, transform=NORTH_UP @ Affine.scale(2))
    assert [chip.message for chip in chips_of(tmp_path, tile=6, max_cloud=0.5)] == [None, "too cloudy", None, None]


def test_the_bands_of_two_scenes_in_one_folder_are_refused(tmp_path):
    band_files(band_files(tmp_path, 0), 0, "T33UUU_20230101T115411_{}_10m.tif")
    with pytest.raises(ImageError, match="2 scenes"):
        chips_of(tmp_path, tile=6)
