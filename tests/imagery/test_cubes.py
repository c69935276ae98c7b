"""An xarray object gives the chips of its file."""

import itertools

import dask.array
import numpy as np
import odc.stac
import pytest
import rasterio
import rioxarray
import stackstac
import xarray
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from rasterio.windows import Window

import eojev
from d3_runtime import DecisionError
from eojev.imagery import cube_raster
from eojev.imagery.arrays import nearest
from eojev.imagery.cube_grid import north_up
from eojev.imagery.discover import open_product
from eojev.sources import reading_order
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, chips_of, ground, pixel_box, seen, stac_item, write_raster

PHOTO = ground(40, 56)
PHOTO[:, :9, :11] = 0
PHOTO[0, 20:24] = 0  # dark, and no gap
SENTINEL = ["B02", "B03", "B04", "B08", "B12"]
MEASURED = np.random.default_rng(0).integers(200, 2500, (5, 40, 56), np.uint16) * (PHOTO[1] > 0)
FILES = {
    "photo": (PHOTO, {"nodata": 0}),
    "transparent": (np.concatenate([PHOTO, 255 * (PHOTO[1:2] > 0).astype("uint8")]), {}),
    "sentinel_20220105": (
        MEASURED + 1000 * (MEASURED > 0).astype("uint16"),
        {"names": SENTINEL, "nodata": 0, "tags": {"BOA_ADD_OFFSET": -1000}},
    ),
    "stretched": (MEASURED[:3].astype("float32") / 7, {}),
    "degrees": (PHOTO, {"crs": "EPSG:4326", "transform": Affine(1e-4 / 3, 0, 15.1, 0, -1e-4 / 3, 45.2)}),
    "south-up": (PHOTO, {"transform": NORTH_UP @ Affine.translation(0, 40) @ Affine.scale(1, -1)}),
    "turned": (PHOTO, {"transform": NORTH_UP @ Affine.rotation(90)}),
    "nowhere": (PHOTO, {"crs": None}),
}
DATED = TASK | {"state": "{sensor} on {date}"}


def cube_on(values, dims=("band", "y", "x"), **coordinates):
    return xarray.DataArray(values, xr_coords(GeoBox(values.shape[-2:], NORTH_UP, UTM)) | coordinates, dims)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("opening", [{}, {"masked": True}, {"chunks": 16}])
def test_rioxarray_gives_the_chips_of_the_file(tmp_path, name, opening):
    bands, profile = FILES[name]
    path = write_raster(tmp_path / f"{name}.tif", bands, **profile)
    array = rioxarray.open_rasterio(path, **opening)
    expected = seen(chips_of(path, DATED, tile=16))
    assert seen(chips_of(array, DATED, tile=16)) == expected
    if name != "turned":
        shuffled = array.isel(y=slice(None, None, -1), x=slice(None, None, -1)).transpose("x", "band", "y")
        assert seen(chips_of(shuffled, DATED, tile=16)) == expected
    assert np.array_equal(eojev.read(array), eojev.read(path))


def test_a_palette_and_a_mask_are_not_lost_with_rioxarray(tmp_path):
    classes, masked = write_raster(tmp_path / "a.tif", PHOTO[0] % 3), write_raster(tmp_path / "b.tif", ground(16, 32))
    with rasterio.open(classes, "r+") as file:
        file.write_colormap(1, {0: (200, 0, 0), 1: (0, 200, 0), 2: (0, 0, 200)})
    with rasterio.open(masked, "r+") as file:
        file.write_mask(np.indices((16, 32))[1] > 20)
    for path, opening in [(classes, {}), (classes, {"masked": True}), (masked, {"masked": True})]:
        assert seen(chips_of(rioxarray.open_rasterio(path, **opening), tile=16)) == seen(chips_of(path, tile=16))
    with pytest.raises(DecisionError, match=r"b\.tif has a mask.*masked=True"):
        chips_of(rioxarray.open_rasterio(masked), tile=16)
    loaded = rioxarray.open_rasterio(classes).load()
    classes.unlink()
    assert eojev.read(loaded).size == (56, 40)


def test_a_selection_keeps_its_place_and_the_names_of_its_bands(tmp_path):
    array = rioxarray.open_rasterio(write_raster(tmp_path / "a.tif", MEASURED, names=SENTINEL))
    cut = write_raster(
        tmp_path / "b.tif", MEASURED[:, 8:, 16:], names=SENTINEL, transform=NORTH_UP @ Affine.translation(16, 8)
    )
    expected = seen(chips_of(cut, tile=16))
    assert seen(chips_of(array.sel(band=[5, 3, 1, 2])[:, 8:, 16:], tile=16)) == expected
    variables = array.assign_coords(band=SENTINEL).to_dataset("band").isel(y=slice(8, None), x=slice(16, None))
    assert seen(chips_of(variables, tile=16)) == expected


@pytest.mark.parametrize(("in_the_file", "numbers"), [(5, [4, 3, 2]), (5, [3, 2, 1]), (3, [3, 2, 1])])
def test_names_that_are_listed_anew_after_selecting_bands_keep_their_order(tmp_path, in_the_file, numbers):
    path = write_raster(tmp_path / "a.tif", MEASURED[:in_the_file], names=SENTINEL[:in_the_file])
    selected = rioxarray.open_rasterio(path).sel(band=numbers)
    names = tuple(SENTINEL[number - 1] for number in numbers)
    assert open_product(selected).names == open_product(selected.assign_attrs(long_name=names)).names == names


def test_a_masked_photo_keeps_its_colours_and_its_mask():
    cube = cube_on(ground(16, 32))
    left, right = chips_of(cube.where(cube.x < 500_160), tile=16)
    assert np.array_equal(left.pictures[0].pixels, ground(16, 32)[..., :16].transpose(1, 2, 0))
    assert right.status == "nodata"


@pytest.fixture
def items(tmp_path):
    found = []
    for number, date in enumerate(["2021-05-01", "2021-07-01"]):
        files = {
            band: write_raster(tmp_path / f"{date}_{band}.tif", values + number, nodata=0)
            for band, values in zip(SENTINEL, MEASURED, strict=True)
        }
        found.append(stac_item(files, date))
    return found


def stacked(items, **options):
    plain = [item.to_dict() | {"properties": item.properties | {"proj:epsg": 32633}} for item in items]
    bounds = pixel_box(0, 0, 56, 40).bounds
    return stackstac.stack(plain, epsg=32633, resolution=10, bounds=bounds, rescale=False, **options)


def test_odc_stac_and_stackstac_give_the_chips_of_their_items(items):
    def without_ids(source):
        return [chip | {"id": chip["id"].partition("/")[2]} for chip in seen(chips_of(source, DATED, tile=16))]

    expected = without_ids(items)
    assert len(expected) == 24
    assert without_ids(odc.stac.load(items, chunks={"x": 32, "y": 32})) == expected
    stack = stacked(items)
    assert without_ids(stack) == expected
    (first, *_) = chips_of(stack.max("time", keep_attrs=False), tile=16)
    assert first.geometry.equals(pixel_box(0, 0, 16, 16))


@pytest.mark.parametrize("xy_coords", ["topleft", "center"])
def test_a_coarsened_stack_stays_in_its_place(items, xy_coords):
    cut = stacked(items, xy_coords=xy_coords)[..., 3:, 1:]
    for across, down in [(1, 1), (2, 2), (3, 3), (4, 1)]:
        _, grid = north_up(cut.coarsen(x=across, y=down, boundary="trim").mean(keep_attrs=True))
        assert grid.transform == NORTH_UP @ Affine.translation(1, 3) @ Affine.scale(across, down)


def test_an_offset_that_was_taken_out_twice_is_refused():
    with pytest.raises(DecisionError, match="taken out twice"):
        eojev.read(cube_on(ground(40, 40)[[0, 1, 2, 2, 2]] / 1000 - 0.1, band=SENTINEL))


def test_a_huge_lazy_cube_is_computed_only_near_its_chips_and_once():
    computed = []

    def chunk(block_id=None):
        computed.append(block_id)
        return ground(512, 512, block_id[1])

    lazy = dask.array.map_blocks(chunk, chunks=((3,), (512,) * 100, (512,) * 100), meta=np.empty((0, 0, 0), "uint8"))
    results = eojev.run(cube_on(lazy), TASK, model=ChannelModel(), tile=64, aoi=pixel_box(1000, 1000, 1500, 1500))
    assert results.counts()["green"] == 81
    assert len(computed) == len(set(computed)) < 25


@pytest.mark.parametrize("seed", range(8))
def test_blocks_give_what_plain_indexing_does(monkeypatch, seed):
    monkeypatch.setattr(cube_raster, "SHORTEST_BLOCK", 7)
    monkeypatch.setattr(cube_raster, "LARGEST_BLOCK_BYTES", 400)
    rng = np.random.default_rng(seed)
    lazy = xarray.Variable(("band", "y", "x"), PHOTO).chunk(
        {"y": int(rng.integers(1, 41)), "x": int(rng.integers(3, 57))}
    )
    planes = [cube_raster.Plane(band, lazy, {"band": band}) for band in range(3)]
    blocks = cube_raster.Blocks(lazy, 3)
    for is_decimated in (False, True):
        (top, bottom), (left, right) = (np.sort(rng.choice(size + 1, 2, replace=False)).tolist() for size in (40, 56))
        shape = tuple(int(rng.integers(1, size + 1)) if is_decimated else size for size in (bottom - top, right - left))
        rows, cols = top + nearest(bottom - top, shape[0]), left + nearest(right - left, shape[1])
        found = blocks.read(planes, Window(left, top, right - left, bottom - top), shape)
        assert np.array_equal(found, PHOTO[:, rows[:, None], cols])


def test_a_run_resumes_on_the_same_pixels_only(tmp_path):
    cube = cube_on(ground(200, 200))
    settings = {"task": TASK, "out": tmp_path, "tile": 50}
    eojev.run(cube, model=ChannelModel(), **settings)
    eojev.run(cube.chunk(64), model=(model := ChannelModel()), **settings)
    assert model.calls == 0
    cube[2, 0, 199] = 250
    with pytest.raises(DecisionError, match="the source has changed since r0_c3"):
        eojev.run(cube, model=model, **settings)


def test_an_array_with_no_crs_works_in_pixels_and_says_what_needs_one():
    cube = xarray.DataArray(ground(16, 32), dims=("band", "y", "x"))
    assert [chip.id for chip in chips_of(cube, tile=16)] == ["r0_c0", "r0_c1"]
    for options in ({"tile": "160m"}, {"tile": 8, "aoi": (15, 45, 16, 46)}, {"features": pixel_box(0, 0, 4, 4)}):
        with pytest.raises(DecisionError, match="has no CRS"):
            chips_of(cube, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cube: cube.isel(x=[0, 1, 2, 9]), "not evenly spaced along x"),
        (lambda cube: cube.sel(y=slice(0, 1e7)), "a slice of y must run in the order"),
        (lambda cube: cube.expand_dims(member=2), "one axis for its bands, not member and band"),
        (lambda cube: cube.expand_dims(time=["may", "july"]), "'may', which is no date"),
        (lambda cube: cube.isel(band=[]), "the array is empty"),
        (lambda cube: cube.drop_vars(["x", "y"]), "no coordinates"),
        (lambda cube: xarray.Dataset({"a": cube, "b": cube}), "each variable of a Dataset is one band"),
        (lambda cube: cube > 0, "holds numbers"),
    ],
)
def test_what_is_wrong_with_a_cube_is_named(change, message):
    with pytest.raises(DecisionError, match=message):
        chips_of(change(cube_on(PHOTO)), tile=16)


def test_reading_several_images_gives_a_list_with_one_stretch(items):
    dark, bright = eojev.read([MEASURED[:3] // 2, MEASURED[:3]])
    assert np.mean(dark) < 0.6 * np.mean(bright)
    pictures = [eojev.read(each) for each in (items, odc.stac.load(items))]
    assert all(itertools.starmap(np.array_equal, zip(*pictures, strict=True)))
    assert np.array_equal(eojev.read(odc.stac.load(items[:1])), pictures[0][0])


def test_rows_and_bands_that_are_numbered_from_zero_stay_in_their_order():
    numbered = {"band": range(3), "y": range(40), "x": range(56)}
    cube = xarray.DataArray(PHOTO[::-1], numbered, attrs={"long_name": ("blue", "green", "red")})
    assert np.array_equal(eojev.read(cube), PHOTO.transpose(1, 2, 0))


def test_months_are_a_time_axis_whose_shared_chunk_is_computed_once():
    computed = []
    lazy = dask.array.from_array(np.stack([PHOTO] * 3)).map_blocks(
        lambda block: computed.append(1) or block, meta=PHOTO[None, :0]
    )
    chips = chips_of(cube_on(lazy, ("month", "band", "y", "x"), month=[5, 9, 11]))
    assert ([chip.id for chip in chips], len(computed)) == (["05", "09", "11"], 1)


def test_scattered_footprints_are_read_by_place_and_come_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(reading_order, "PIXELS_HELD", 7 * 64**2)
    monkeypatch.setattr(reading_order, "BLOCK", 16)
    corners = np.random.default_rng(0).integers(-9, 40, (20, 2))
    plots = [pixel_box(left, top, left + 3, top + 3) for left, top in corners]
    sources = cube_on(PHOTO), write_raster(tmp_path / "a.tif", PHOTO)
    of_cube, of_file = (eojev.run(each, TASK, model=ChannelModel(), features=plots).table for each in sources)
    assert of_cube.equals(of_file)
