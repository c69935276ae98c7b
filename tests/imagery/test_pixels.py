import base64
import io
import logging

import numpy as np
import pytest
import rasterio
import torch
from affine import Affine
from PIL import Image

import eojev
from d3_runtime import ImageError
from eojev.imagery.options import RenderOptions
from eojev.imagery.whole import open_scenes, read_request_images, whole_picture
from tests.support.scenes import NORTH_UP, chips_of, ground, write_raster

RGB = ground(40, 60)
RGBA = ("red", "green", "blue", "alpha")


def pixels(source, **options):
    return np.asarray(eojev.read(source, **options)).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, suffix) for mode in ("RGB", "L", "P", "1", "RGBA", "LA") for suffix in ("png", "tif")],
        *[("RGB", "jpg"), ("L", "jpg"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "webp")],
    ],
)
def test_8_bit_colours_are_unchanged(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(RGB.transpose(1, 2, 0)).convert(mode).save(path)
    assert np.array_equal(eojev.read(path), Image.open(path).convert("RGB"))


def test_a_georeferenced_palette_gives_colours_not_indices(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[0, 1]], np.uint8))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {0: (9, 8, 7, 255), 1: (200, 0, 0, 255)})
    assert np.asarray(eojev.read(path)).tolist() == [[[9, 8, 7], [200, 0, 0]]]


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB.transpose(1, 2, 0)).save(tmp_path / "a.jpg", exif=exif)
    assert eojev.read(tmp_path / "a.jpg").size == (40, 60)


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.tif", "uint16"), ("a.tif", "float32"), ("a.png", "uint16"), ("a.jp2", "uint16")]
)
def test_deep_pixels_get_one_reported_stretch(tmp_path, name, dtype, caplog):
    lossless = {"quality": 100, "reversible": True} if name.endswith("jp2") else {}
    path = write_raster(tmp_path / name, RGB.astype(dtype) * 20, **lossless)
    with caplog.at_level(logging.WARNING):
        shown = pixels(path)
    assert np.corrcoef(shown.ravel(), RGB.ravel())[0, 1] > 0.99
    assert (shown.min(), shown.max()) == (0, 255)
    assert "one stretch for the whole source" in caplog.text


def test_chips_dates_and_files_are_never_stretched_apart(tmp_path):
    bright = RGB.astype("uint16") * 20
    halves = write_raster(tmp_path / "halves.tif", np.concatenate([bright[..., :40], bright[..., :40] // 2], axis=2))
    pre, post = (write_raster(tmp_path / "dates" / name, bright // by) for name, by in (("a.tif", 1), ("b.tif", 2)))
    for first, second in (
        [chip.images[0] for chip in chips_of(halves, tile=40)],
        chips_of({"pre": pre, "post": post})[0].images,
        [chip.images[0] for chip in chips_of(tmp_path / "dates")],
        [chip.images[0] for chip in chips_of([pre, post], tile=64)],
        read_request_images([pre, post]),
    ):
        assert np.mean(second) < 0.55 * np.mean(first)


@pytest.mark.parametrize(("count", "dtype"), [(4, "uint16"), (6, "uint8"), (13, "uint16")])
def test_unnamed_bands_are_never_guessed(tmp_path, count, dtype):
    stack = np.concatenate([RGB[::-1], np.full((count - 3, 40, 60), 77)]).astype(dtype)
    path = write_raster(tmp_path / "a.tif", stack)
    with pytest.raises(ImageError, match="--bands"):
        eojev.read(path)
    assert np.array_equal(pixels(path, bands=[3, 2, 1], range=(0, 255)), RGB)
    with pytest.raises(ImageError, match="no band '14'"):
        eojev.read(path, bands="1,2,14")


def test_band_names_pick_the_colours(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB[[2, 1, 0, 0]].astype("uint16"), names=["Blue", "Green", "Red", "NIR"])
    assert np.array_equal(pixels(path, range=(0, 255)), RGB)


def test_arrays():
    for array in (RGB, RGB.transpose(1, 2, 0), torch.tensor(RGB)):
        assert np.array_equal(pixels(array), RGB)
    reflectance = RGB / 255
    reflectance[:, 0, 0] = np.nan
    assert np.array_equal(pixels(reflectance, range=(0, 1))[:, 1:], RGB[:, 1:])
    assert not pixels(reflectance, range=(0, 1))[:, 0, 0].any()
    with pytest.raises(ImageError, match=r"eojev\.read"):
        read_request_images([reflectance])


def test_near_infrared_tagged_as_alpha_does_not_mask_dark_water(tmp_path):
    infrared = ground(40, 60, 1)[1:2].copy()
    infrared[..., :45] = 0
    (chip,) = chips_of(write_raster(tmp_path / "a.tif", np.concatenate([RGB, infrared]), colours=RGBA))
    assert chip.valid_fraction == 1


def test_a_true_alpha_band_and_an_internal_mask_do(tmp_path):
    opaque = np.full((1, 40, 60), 255, np.uint8)
    opaque[..., :45] = 0
    with_alpha = write_raster(tmp_path / "alpha.tif", np.concatenate([RGB, opaque]), colours=RGBA)
    with rasterio.open(with_mask := write_raster(tmp_path / "mask.tif", RGB), "r+") as dataset:
        dataset.write_mask(opaque[0])
    for path in (with_alpha, with_mask):
        assert chips_of(path)[0].valid_fraction == 0.25
        assert np.array_equal(pixels(path), RGB * (opaque > 0))


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [
        ("uint16", 65535, 65535),
        ("uint16", 0, None),
        ("float32", np.nan, None),
        ("float32", -9999, None),
        ("int16", -1, -1),
    ],
)
def test_no_data_does_not_change_how_valid_pixels_render(tmp_path, dtype, fill, declared):
    values = RGB.astype(dtype) * 20
    padded = np.concatenate([values, np.full_like(values, fill)], axis=2)
    path = write_raster(tmp_path / "padded.tif", padded, nodata=declared)
    assert np.array_equal(pixels(path)[..., :60], pixels(write_raster(tmp_path / "clean.tif", values)))
    assert [chip.status for chip in chips_of(path, tile=60)] == ["ok", "nodata"]


def test_one_dark_channel_is_not_no_data(tmp_path):
    photo = RGB * np.array([0, 1, 1], np.uint8)[:, None, None]
    assert chips_of(write_raster(tmp_path / "a.tif", photo, nodata=0))[0].valid_fraction == 1


@pytest.mark.parametrize(
    ("stored", "turn"),
    [
        (RGB[:, ::-1], Affine(1, 0, 0, 0, -1, 40)),
        (RGB[:, ::-1, ::-1], Affine(-1, 0, 60, 0, -1, 40)),
        (RGB.transpose(0, 2, 1), Affine(0, 1, 0, 1, 0, 0)),
    ],
)
def test_a_turned_raster_gives_the_chips_of_its_north_up_twin(tmp_path, stored, turn):
    turned = chips_of(write_raster(tmp_path / "turned.tif", stored, transform=NORTH_UP @ turn), tile=32)
    for chip, twin in zip(turned, chips_of(write_raster(tmp_path / "twin.tif", RGB), tile=32), strict=True):
        assert (chip.id, chip.geometry, chip.area_m2) == (twin.id, twin.geometry, twin.area_m2)
        assert np.array_equal(chip.images[0], twin.images[0])


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "deep.png"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, name):
    path = write_raster(tmp_path / name, ground(300, 300).astype("uint16" if "deep" in name else "uint8"), crs=None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match=name):
        eojev.read(path)


def test_a_whole_scene_is_said_to_shrink(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        read_request_images([write_raster(tmp_path / "a.tif", np.full((3, 2560, 2560), 9, np.uint8))])
    assert "from 10 m to 20 m a pixel" in caplog.text
    assert "eojev run" in caplog.text


def test_past_200_megapixels_is_refused_before_reading(tmp_path):
    profile = {"width": 20_000, "height": 20_000, "count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", **profile).close()
    with pytest.raises(ImageError, match=r"200,000,000.*eojev run"):
        eojev.read(tmp_path / "a.tif")


def test_a_request_takes_rasters_and_pictures_in_every_form(tmp_path, serve):
    tiff, png = write_raster(tmp_path / "a.tif", RGB), io.BytesIO()
    Image.fromarray(RGB.transpose(1, 2, 0)).save(png, "PNG")
    for name in ("a.png", "no-suffix"):
        (tmp_path / name).write_bytes(png.getvalue())
    url, data_url = serve(tmp_path), f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    forms = [tiff, tiff.read_bytes(), png.getvalue(), data_url, f"{url}/a.png", f"{url}/no-suffix", RGB]
    for image in read_request_images(forms):
        assert np.array_equal(image, RGB.transpose(1, 2, 0))


def test_uploaded_bytes_cannot_refer_to_other_files(tmp_path):
    secret = write_raster(tmp_path / "secret.tif", RGB)
    with rasterio.open(pointing := write_raster(tmp_path / "pointing.tif", RGB), "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=secret)
    with pytest.raises(ImageError, match="refers to another file"):
        eojev.read(pointing.read_bytes())
    vrt = f"""<VRTDataset rasterXSize="60" rasterYSize="40"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>
        <SourceFilename>{secret}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""
    with pytest.raises(ImageError, match="not a GeoTIFF"):
        read_request_images([vrt.encode()])
    (tmp_path / "own.vrt").write_text(vrt)
    assert np.array_equal(pixels(tmp_path / "own.vrt")[0], RGB[0])


@pytest.mark.parametrize("options", [{}, {"bands": "3,2,1"}, {"range": (0, 100)}])
def test_a_photo_that_is_handed_on_is_what_rendering_would_give(options):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 300, 260), np.uint8)
    pixels[:, :40], pixels[:, -40:] = 0, 255
    (scene,) = open_scenes([pixels], [RenderOptions.parse(options)])
    assert np.array_equal(whole_picture(scene), scene.read(scene.grid)[0])
