"""The same pixels give the same chips, however they are stored."""

import numpy as np
import pyproj
import pytest
import rasterio
import xarray
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint

import eojev
from d3_runtime import DecisionError
from eojev.imagery import handles, strips
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import (
    NORTH_UP,
    UTM,
    chips_of,
    diamond,
    ground,
    write_archive,
    write_netcdf,
    write_raster,
    write_vrt,
)

SIDE = 96
RGB = ground(SIDE, SIDE)
BANDS = ["B02", "B03", "B04", "B8A"]
LAYOUTS = [{}, {"tiled": True, "blockxsize": 16, "blockysize": 32}, {"interleave": "band", "compress": "lzw"}]
FILLS = {
    "uint16": [(0, None), (0, 0), (65535, None), (65535, 65535)],
    "int16": [(0, None), (-9999, None), (-1, -1), (32767, None)],
    "float32": [(np.nan, None), (0, None), (-9999, -9999), (3.4e38, None)],
}
CONTAINERS = ["stack", "vrt", "zipped stack", "bands", "zipped bands", "tarred bands", "netcdf", "control points"]


def seen(chips):
    return {chip.id: (chip.status, chip.area_m2, chip.geometry.bounds, chip.pictures) for chip in chips}


def control_points(transform, places):
    return [GroundControlPoint(row, col, *transform @ (col, row)) for col, row in places]


def stored_as(container, folder, values, names, **profile):
    if container == "netcdf":
        whole_numbers = np.nan_to_num(values.astype(float), nan=0).clip(-9999, 65535)
        return write_netcdf(
            folder / "a.nc", dict(zip(names, np.where(whole_numbers == -1, 0, whole_numbers), strict=True))
        )
    if "bands" in container:
        for name, band in zip(names, values, strict=True):
            write_raster(folder / f"files/T33UUU_20221005T115411_{name}.tif", band, **profile)
        source = folder / "files"
    elif container == "control points":
        points = control_points(NORTH_UP, [(0, 0), (SIDE, 0), (0, SIDE), (40, 50)])
        source = write_raster(folder / "a.tif", values, names=names, transform=None, gcps=points, **profile)
    else:
        source = write_raster(folder / "files/a.tif", values, names=names, **profile)
    if "zipped" in container or "tarred" in container:
        return write_archive(folder / ("a.zip" if "zipped" in container else "a.tar.gz"), folder / "files")
    return write_vrt(folder / "a.vrt", source) if container == "vrt" else source


@pytest.mark.parametrize("seed", range(32))
def test_chips_do_not_depend_on_band_order_type_layout_container_or_fill(tmp_path, seed):
    rng = np.random.default_rng(seed)
    survey = diamond(SIDE)
    values = rng.integers(200, 2500, (4, SIDE, SIDE))
    plain = write_raster(tmp_path / "plain.tif", (values * survey).astype("uint16"), names=BANDS, nodata=0)
    order, dtype = rng.permutation(4), rng.choice(list(FILLS))
    fill, nodata = FILLS[dtype][rng.integers(4)]
    stored = np.where(survey, values[order], fill).astype(dtype)
    names = [BANDS[at] for at in order]
    source = stored_as(CONTAINERS[seed % 8], tmp_path, stored, names, nodata=nodata, **LAYOUTS[rng.integers(3)])
    assert seen(chips_of(source, tile=40)) == seen(chips_of(plain, tile=40))


@pytest.mark.parametrize(("name", "world"), [("a.png", "a.pgw"), ("a.tif", "a.tfw"), ("a.png", "a.wld")])
def test_a_world_file_and_its_prj_place_a_picture(tmp_path, name, world):
    (folder := tmp_path / "files").mkdir()
    Image.fromarray(RGB.transpose(1, 2, 0)).save(folder / name)
    (folder / world).write_text("10\n0\n0\n-10\n500005\n4999995\n")
    (folder / "a.prj").write_text(pyproj.CRS(UTM).to_wkt("WKT1_ESRI"))
    expected = seen(chips_of(write_raster(tmp_path / "twin.tif", RGB), tile=48))
    assert seen(chips_of(folder / name, tile=48)) == expected
    assert seen(chips_of(write_archive(tmp_path / "a.zip", folder), tile=48)) == expected
    (folder / "a.prj").write_text("Projection UTM")
    with pytest.raises(DecisionError, match=r"\.prj file"):
        eojev.read(folder / name)


def test_control_points_off_any_grid_warp_the_raster(tmp_path):
    def place(col, row):
        return NORTH_UP @ (col + (row - 48) ** 2 / 200, row)

    marked = RGB.copy()
    marked[:, 8:11, 20:23] = np.array([255, 0, 0])[:, None, None]
    points = [GroundControlPoint(row, col, *place(col, row)) for row in range(0, 97, 24) for col in range(0, 97, 24)]
    chips = chips_of(write_raster(tmp_path / "a.tif", marked, transform=None, gcps=points), tile=4)
    reddest = max(
        (chip for chip in chips if chip.valid_fraction == 1), key=lambda chip: np.mean(chip.images[0], (0, 1))[0]
    )
    assert reddest.geometry.centroid.coords[0] == pytest.approx(place(21.5, 9.5), abs=30)
    assert sum(chip.area_m2 for chip in chips) == pytest.approx(SIDE**2 * 100, rel=0.02)


def test_netcdf_in_degrees_and_through_time(tmp_path):
    variables = dict(zip(["red", "green", "blue"], RGB.astype(int), strict=True))
    degrees = Affine(1e-4, 0, 15, 0, -1e-4, 60)
    (chip,) = chips_of(write_netcdf(tmp_path / "a.nc", variables, degrees, crs=None, dates=1), range=(0, 255))
    assert np.array_equal(chip.images[0], RGB.transpose(1, 2, 0))
    assert chip.geometry.bounds == pytest.approx((15, 60 - SIDE * 1e-4, 15 + SIDE * 1e-4, 60))
    with pytest.raises(DecisionError, match="time axis with no dates"):
        eojev.read(write_netcdf(tmp_path / "b.nc", variables, dates=2))


def test_an_archive_that_is_not_one_product_says_so(tmp_path):
    for name in ("a.tif", "a_udm2.tif"):
        write_raster(tmp_path / "files" / name, RGB if name == "a.tif" else RGB[0])
    assert np.array_equal(eojev.read(write_archive(tmp_path / "a.zip", tmp_path / "files")), RGB.transpose(1, 2, 0))
    write_raster(tmp_path / "files/b.tif", RGB)
    with pytest.raises(DecisionError, match="holds 2 images"):
        eojev.read(archive := write_archive(tmp_path / "b.zip", tmp_path / "files"))
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(DecisionError, match="is its download complete"):
        eojev.read(archive)


def test_the_axes_of_an_array():
    options = {"bands": "3,2,1", "range": (0, 255)}
    for bands, height, width in [(12, 8, 8), (13, 40, 20), (200, 30, 30), (4, 8, 10)]:
        values = np.random.default_rng(0).integers(1, 255, (bands, height, width), "uint16")
        for array in (values, values.transpose(1, 2, 0)):
            assert np.array_equal(eojev.read(array, **options), values[2::-1].transpose(1, 2, 0))
    with pytest.raises(DecisionError, match="first axis or on the last"):
        eojev.read(np.ones((12, 8, 10)))
    labelled = xarray.DataArray(RGB, {"y": -np.arange(SIDE), "x": np.arange(SIDE)}, ["band", "y", "x"])
    assert np.array_equal(eojev.read(labelled.sortby("y").transpose("x", "band", "y")), RGB.transpose(1, 2, 0))


def test_a_data_array_in_degrees_with_named_bands():
    coordinates = {"band": ["blue", "green", "red"], "lat": np.arange(SIDE), "lon": np.arange(SIDE)}
    assert np.array_equal(eojev.read(xarray.DataArray(RGB[::-1, ::-1], coordinates)), RGB.transpose(1, 2, 0))


def test_a_folder_of_downloads(tmp_path):
    write_raster(tmp_path / "files/a.tif", RGB)
    (folder := tmp_path / "downloads").mkdir()
    for name in ("a.zip", "b.tar"):
        write_archive(folder / name, tmp_path / "files")
    assert [(chip.id, chip.status) for chip in chips_of(folder)] == [("a.zip", "ok"), ("b.tar", "ok")]


def test_a_wide_file_in_rows_decodes_each_row_once(tmp_path, monkeypatch):
    pixels = ground(100, 6000)
    striped = write_raster(tmp_path / "striped.tif", pixels, compress="deflate")
    expected = seen(chips_of(write_raster(tmp_path / "tiled.tif", pixels, tiled=True), tile=48))
    rows_read, read = [], strips.read_window

    def counting(key, read_rows, *others):
        return read(key, lambda bands, rows: rows_read.append(rows.height) or read_rows(bands, rows), *others)

    monkeypatch.setattr(strips, "read_window", counting)
    assert seen(chips_of(striped, tile=48)) == expected
    assert sum(rows_read) == 100


def test_few_files_are_open_however_many_scenes_there_are(tmp_path, monkeypatch):
    monkeypatch.setattr(handles, "MOST_OPEN", 4)
    most, process = [], pytest.importorskip("psutil").Process()

    class Counting(ChannelModel):
        def logits(self, requests):
            most.append(sum(file.path.startswith(str(tmp_path / "scenes")) for file in process.open_files()))
            return super().logits(requests)

    for number in range(40):
        write_raster(tmp_path / f"scenes/{number}.tif", RGB, transform=NORTH_UP @ Affine.translation(SIDE * number, 0))
    assert eojev.run(tmp_path / "scenes", TASK, model=Counting(), out=tmp_path / "run", tile=SIDE).statuses() == {
        "ok": 40
    }
    assert 0 < max(most) <= 4 + 8
    assert rasterio.open(tmp_path / "run/colour.39.tif").read().tolist() == [[[1]]]
