"""Results with no folder, and what a notebook takes from them."""

import gc
import pickle

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401 (its accessor)
from affine import Affine

import eojev
from d3_runtime import DecisionError
from tests.support.browser import browser, page  # noqa: F401 (a fixture)
from tests.support.landscape import in_an_empty_folder, layout, paint, truth_of  # noqa: F401 (a fixture)
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import NORTH_UP, pixel_box, write_raster

GRID = layout("RGB", 4, 6)
PIXELS = paint(GRID)
PIXELS[:, :8, :8] = 0
AMOUNT = {"type": "number", "instructions": "How much?", "unit": "t", "edges": [0, 1, 2, 4]}
BOTH = {"questions": {"colour": COLOUR, "amount": AMOUNT}}


def run(source=PIXELS, task=TASK, **options):
    return eojev.run(source, task, **{"model": ChannelModel(), "tile": 8} | options)


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scenes/scene.tif", PIXELS)


def test_a_run_with_no_folder_goes_through_every_step_and_leaves_nothing(tmp_path):
    results = run()
    results = eojev.apply(results, head=eojev.teach(results, truth_of(GRID), per_class=3))
    gc.collect()
    assert set(results.table["answered_by"].drop_null().to_pylist()) == {"head"}
    assert np.array_equal(results.chip("r1_c2")[0], PIXELS[:, 8:16, 16:24].transpose(1, 2, 0))
    assert not list(tmp_path.iterdir())
    assert eojev.review(results, tmp_path / "page.html", random=2) == 2
    assert "eojev-" not in repr(results)
    folder = results.path
    del results
    gc.collect()
    assert not folder.exists()


def test_pickled_results_outlive_their_temporary_folder(scene):
    results = run(scene)
    picture, features, folder = results.chip("r1_c2")[0], results.features(), results.path
    pickled = pickle.dumps(results)
    del results
    gc.collect()
    assert not folder.exists()
    again = eojev.apply(pickle.loads(pickled), labels={"r0_c1": "red"})
    assert again.features().equals(features)
    assert again.chip("r1_c2")[0] == picture


def test_saved_results_are_a_run_like_any_other(scene, tmp_path):
    results = eojev.apply(run(scene), labels={"r0_c1": "red"})
    eojev.apply(results, labels={"r0_c2": "red"})  # It is `results` that are saved.
    saved = results.save("kept")
    direct = eojev.apply(run(scene, out="direct"), labels={"r0_c1": "red"})
    assert eojev.open_run("kept").table.equals(direct.table)
    assert {file.name for file in saved.path.rglob("*")} == {file.name for file in direct.path.rglob("*")}
    assert results.save("kept").path == saved.path
    del results
    gc.collect()
    assert saved.features().equals(direct.features())
    run(scene, out="kept", model=(model := ChannelModel()))
    assert model.calls == 0
    for taken in ("kept", "scenes"):
        with pytest.raises(DecisionError, match="holds other results or files"):
            run(scene).save(taken)


def test_features_are_a_matrix_by_id():
    results = run()
    colours = results.features("colour")
    assert colours.index.tolist() == results.table["id"].to_pylist()[1:]
    assert colours.loc["r1_c2", 0] == pytest.approx(PIXELS[0, 8:16, 16:24].mean())
    assert (results.features().columns.name, results.features().to_numpy().dtype) == ("last", np.float32)
    with pytest.raises(DecisionError, match="colour"):
        results.features("color")


def test_a_chip_that_the_model_never_saw_says_why():
    for id, message in {"r0_c0": "no valid pixels", "r9": "its ids look like 'r0_c0'"}.items():
        with pytest.raises(DecisionError, match=message):
            run().chip(id)


@pytest.mark.parametrize("stride", [8, 4])
def test_xarray_holds_what_the_rasters_do(scene, stride):
    results = eojev.apply(run(scene, BOTH, stride=stride, out="run"), policy=eojev.calibrate("run", threshold=0.97))
    dataset = results.to_xarray()
    files = {
        "colour": "colour",
        "colour_probabilities": "colour.probabilities",
        "colour_accepted": "colour.accepted",
        "amount": "amount",
    }
    for name, stem in files.items():
        with rasterio.open(f"run/{stem}.tif") as file:
            bands = file.read(masked=True).astype("float32").filled(np.nan)
            assert (dataset[name].rio.transform(), dataset[name].rio.crs) == (file.transform, file.crs)
        assert np.array_equal(dataset[name], bands if dataset[name].ndim == 3 else bands[0], equal_nan=True), name
    assert dataset["colour_option"].to_numpy().tolist() == COLOUR["criteria"]
    dataset.to_netcdf("answers.nc")


def test_xarray_joins_a_mosaic_and_lists_footprints_by_id(scene, tmp_path):
    east = write_raster(tmp_path / "east.tif", PIXELS, transform=NORTH_UP @ Affine.translation(40, 0))
    joined, alone = run([scene, east]).to_xarray()["colour"], run(scene).to_xarray()["colour"].to_numpy()
    assert np.array_equal(joined, np.hstack([alone, alone[:, 1:]]), equal_nan=True)
    plots = run(scene, features=[pixel_box(9, 1, 15, 7), pixel_box(900, 0, 910, 9)], margin=0, tile=2).to_xarray()
    assert np.array_equal(plots["colour"], [alone[0, 1], np.nan], equal_nan=True)
    assert plots["longitude"].sel(id="0") == pytest.approx(15, abs=0.01)


def hover(tab, col, row):
    box = tab.locator(".leaflet-overlay-pane img").bounding_box()
    tab.mouse.move(box["x"] + box["width"] * col / 48, box["y"] + box["height"] * row / 32)
    return tab.locator("#chip").inner_text()


@pytest.mark.parametrize("options", [{}, {"features": [pixel_box(17, 9, 23, 15)], "margin": 0, "tile": 2}])
def test_the_map_shows_each_date_and_names_the_chip_under_the_pointer(page, tmp_path, options):  # noqa: F811
    dates = [write_raster(tmp_path / f"202{at}0601.tif", np.roll(PIXELS, at, axis=0)) for at in (0, 1)]
    nasty = "</script><img src=x onerror=alert(1)>"
    results = run(dates, {"questions": {"colour": COLOUR | {"instructions": nasty}, "amount": AMOUNT}}, **options)
    results.explore().save("map.html")
    page.goto((tmp_path / "map.html").as_uri())
    assert page.locator("#title").inner_text() == nasty
    first = COLOUR["criteria"].index(truth_of(GRID)["r1_c2"])
    assert f"\n{COLOUR['criteria'][first]}, " in hover(page, 20, 12)
    page.locator("#sheet").fill("1")
    assert page.locator("#sheet-name").inner_text() == "2021-06-01"
    assert f"\n{COLOUR['criteria'][(first + 1) % 3]}, " in hover(page, 20, 12)
    page.locator("#question").select_option("amount")
    assert hover(page, 21, 12).endswith(" t")


def test_the_map_of_an_array_is_in_pixels_and_asks_for_tiles_only_when_told(page, scene):  # noqa: F811
    page.set_content(run().explore()._repr_html_())
    assert page.frame_locator("iframe").locator("#key li").all_inner_texts() == COLOUR["criteria"]
    assert "tile.openstreetmap.org" in run(scene).explore(tiles="OpenStreetMap").html
    with pytest.raises(DecisionError, match="no place on the Earth"):
        run().explore(tiles="openstreetmap")
