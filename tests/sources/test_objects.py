"""Geometry, collections and data sets that are in memory give the chips of their files."""

import datetime

import datasets
import geopandas
import numpy as np
import pandas
import pystac
import pytest
import shapely
from PIL import Image

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import UTM, chips_of, ground, in_degrees, pixel_box, seen, stac_item, write_raster

PLOTS = [pixel_box(4, 4, 12, 12), pixel_box(40, 40, 44, 60), pixel_box(36, 4, 60, 28)]


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", ground(64, 64))


@pytest.fixture
def plots():
    columns = {"colour": ["red", None, "blue"], "height": [1.5, np.nan, 3], "kind": pandas.Categorical(list("aba"))}
    return geopandas.GeoDataFrame(columns, geometry=PLOTS, crs=UTM).to_crs(4326)


def run(source, **options):
    return eojev.run(source, TASK, model=ChannelModel(), **options)


def test_a_geodataframe_gives_the_rows_of_its_file(scene, plots, tmp_path):
    plots.to_file(path := tmp_path / "plots.gpkg")
    assert run(scene, features=plots).table.equals(run(scene, features=path).table)
    assert run(scene, tile=16, aoi=plots).table.equals(run(scene, tile=16, aoi=path).table)


def test_a_frame_s_index_and_odd_columns_are_kept(scene, plots):
    plots["mixed"], plots["centre"], plots[7] = [1, None, "a"], shapely.centroid(PLOTS), [datetime.date.min] * 3
    frame = run(scene, features=plots.iloc[[2, 0]]).to_pandas()
    assert frame[["id", "index", "label"]].to_numpy().tolist() == [["2", 2, "blue"], ["0", 0, "red"]]
    assert (frame["mixed"][1], frame["centre"][1][:5]) == ("1", "POINT")
    assert [chip.id for chip in chips_of(scene, features=plots.set_axis(pandas.Index(list("xyz"), name="id")))] == list(
        "xyz"
    )


def test_a_data_frame_of_places_gives_the_chips_of_its_spreadsheet(scene, tmp_path):
    points = [in_degrees(shape.centroid) for shape in PLOTS]
    frame = pandas.DataFrame({"id": list("abc"), "Lat": shapely.get_y(points), "Lon": shapely.get_x(points)})
    frame.loc[1, ["Lat", "Lon"]] = np.nan
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    assert seen(chips_of(scene, features=frame)) == seen(chips_of(scene, features=path))


def test_an_area_in_any_form_picks_the_same_tiles(scene, tmp_path):
    shape = in_degrees(PLOTS[2])
    typed = ", ".join(map(str, shape.bounds))
    forms = [shape, PLOTS[2], [shape], shape.__geo_interface__, geopandas.GeoSeries([PLOTS[2]], crs=UTM)]
    for area in (*forms, shape.bounds, np.array(shape.bounds), typed, f"[{typed}]"):
        assert [chip.id for chip in chips_of(scene, tile=32, aoi=area)] == ["r0_c1"]
    assert (
        "1 chip"
        in command(
            "preview",
            scene,
            "--tile",
            32,
            "--aoi",
            f"-{shape.bounds[0]},{shape.bounds[1]},15.002,46",
            "-o",
            tmp_path / "a.png",
        ).stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aoi": "15,45,16"}, "four bounds in degrees"),
        ({"aoi": (500_000, 4_999_000, 501_000, 5_000_000)}, "four bounds in degrees"),
        ({"aoi": (16, 45, 15, 46)}, "lies east of east"),
        ({"aoi": (45, 15, 46, 16)}, "the order of its coordinates"),
        ({"features": geopandas.GeoDataFrame(geometry=PLOTS)}, "has no CRS"),
        ({"features": pandas.DataFrame({"x": [1], "y": [2]})}, "latitude and longitude"),
        ({"features": geopandas.GeoDataFrame(geometry=[], crs=UTM)}, "holds no geometries"),
        ({"features": 5}, "and not int"),
    ],
)
def test_what_is_wrong_with_geometry_is_named(scene, options, message):
    with pytest.raises(DecisionError, match=message):
        chips_of(scene, tile=32, **options)


def test_a_stored_run_cuts_its_chips_again_without_the_objects(scene, plots, tmp_path):
    plots = plots[::-1]
    results = run(scene, features=plots, aoi=shapely.union_all(PLOTS[1:]), out=tmp_path / "run")
    assert np.array_equal(eojev.open_run(tmp_path / "run").chip("2"), results.chip("2", scene))
    with pytest.raises(DecisionError, match="the source has changed: features"):
        run(scene, features=plots.assign(height=0), aoi=shapely.union_all(PLOTS[1:]), out=tmp_path / "run")


def test_labels_by_place_are_those_of_their_file(scene, tmp_path):
    results = run(scene, tile=32)
    shapes = {"red": pixel_box(0, 0, 32, 32), "blue": [pixel_box(32, 32, 64, 64).centroid]}
    frame = geopandas.GeoDataFrame(
        {"id": [0, 1], "colour": list(shapes)}, geometry=[shapes["red"], *shapes["blue"]], crs=UTM
    )
    series = {"green": [], "red": frame.geometry[:1].to_crs(3857), "blue": frame.geometry[1:]}
    for labels in (frame, frame.to_crs(4326), shapes, {"colour": shapes | {"green": None}}, series):
        assert eojev.apply(results, labels=labels).table["label"].to_pylist() == ["red", None, None, "blue"]
        eojev.apply(results, remove=["labels"])
    by_id = results.to_geopandas(wide=True).assign(colour_label="green")
    assert eojev.apply(results, labels=by_id).table["label"].to_pylist() == ["green"] * 4
    with pytest.raises(DecisionError, match="needs its label"):
        eojev.apply(results, labels=shapes["red"])


def test_a_stac_collection_in_any_form_gives_the_rows_of_its_items(tmp_path):
    items = [
        stac_item(write_raster(tmp_path / f"{seed}.tif", ground(16, 16, seed)), f"2024-0{seed}-01") for seed in (1, 2)
    ]
    expected = run(items, tile=8).table
    catalogue = pystac.Catalog("all", "Two dates")
    catalogue.add_items([item.clone() for item in items])
    catalogue.normalize_and_save(str(tmp_path / "stac"), pystac.CatalogType.SELF_CONTAINED)
    pystac.ItemCollection(items).save_object(str(tmp_path / "search.json"))
    for source in (
        catalogue,
        catalogue.get_items(),
        pystac.ItemCollection(items),
        tmp_path / "stac/catalog.json",
        tmp_path / "search.json",
    ):
        assert run(source, tile=8).table.equals(expected)
    with pytest.raises(DecisionError, match="has no items"):
        run(pystac.ItemCollection([]))


def test_a_data_set_gives_the_chips_and_labels_of_its_folder(tmp_path):
    files = [write_raster(tmp_path / name / "a.tif", ground(8, 8, seed)) for seed, name in enumerate(["Blue", "Red"])]
    rows = {
        "picture": [{"bytes": file.read_bytes(), "path": None} for file in files],
        "label": [1, 0],
        "id": ["Blue/a.tif", "Red/a.tif"],
    }
    kinds = {
        "picture": datasets.Image(),
        "label": datasets.ClassLabel(names=["Red", "Blue"]),
        "id": datasets.Value("string"),
    }
    dataset = datasets.Dataset.from_dict(rows, datasets.Features(kinds))
    assert seen(chips_of(dataset)) == seen(chips_of(tmp_path))
    assert seen(chips_of(dataset.select([1]).with_format("numpy"))) == seen(chips_of(tmp_path))[1:]
    assert np.array_equal(eojev.read(dataset)[1], eojev.read(files[1]))
    with pytest.raises(DecisionError, match=r"pick a split of the data set, as in dataset\['train'\]"):
        chips_of(datasets.DatasetDict(train=dataset))


def test_a_data_set_s_broken_image_fails_alone():
    image = Image.fromarray(ground(8, 8).transpose(1, 2, 0))
    dataset = datasets.Dataset.from_dict({"image": [image, None], "colour": ["blue", "red"]})
    assert run(dataset).table.select(["status", "label"]).to_pydict() == {
        "status": ["ok", "error"],
        "label": ["blue", "red"],
    }


def test_named_lists_of_images_go_in_pairs():
    earlier, later = [ground(8, 8, seed) for seed in range(3)], [ground(8, 8, seed) for seed in range(3, 6)]
    one_by_one = [chips_of({"pre": a, "post": b}, "change")[0].digest for a, b in zip(earlier, later, strict=True)]
    assert [chip.digest for chip in chips_of({"pre": earlier, "post": later}, "change")] == one_by_one
    assert len(chips_of({"pre": earlier[0], "post": later}, tile=4)) == 12
    with pytest.raises(DecisionError, match="pre has 2 images, and another source 3"):
        chips_of({"pre": earlier[:2], "post": later})
