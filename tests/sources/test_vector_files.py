"""Vector files as users download and type them."""

import csv
import json

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import UTM, chips_of, ground, in_degrees, pixel_box, write_archive, write_raster, write_vector

PLOTS = [pixel_box(10, 10, 14, 14), pixel_box(70, 70, 74, 74)]
PLACES = [in_degrees(plot.centroid) for plot in PLOTS]


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", ground())


def geojson(path, *extras):
    features = [
        {"type": "Feature", "properties": {}, "geometry": in_degrees(plot).__geo_interface__} | extra
        for plot, extra in zip(PLOTS, extras, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def centres(chips):
    return [tuple(round(value) for value in chip.geometry.centroid.coords[0]) for chip in chips]


@pytest.mark.parametrize("ids", [[101, 7], ["a", "007"], [2**40, 5], [5, "a"]])
def test_the_ids_of_geojson_features_are_kept(scene, tmp_path, ids):
    chips = chips_of(scene, features=geojson(tmp_path / "a.geojson", *({"id": id} for id in ids)))
    assert [chip.id for chip in chips] == list(map(str, ids))


def test_coordinates_that_are_no_numbers_are_no_geometry(scene, tmp_path):
    file = geojson(tmp_path / "a.geojson", {}, {"geometry": {"type": "Point", "coordinates": [float("nan"), 45]}})
    assert [chip.message for chip in chips_of(scene, features=file)] == [None, "the feature has no geometry"]


def test_a_feature_that_gdal_would_drop_is_named(scene, tmp_path):
    with pytest.raises(DecisionError, match="feature 2 has the type 'house'"):
        chips_of(scene, features=geojson(tmp_path / "a.geojson", {}, {"type": "house"}))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "gpkg", "geojson", "parquet"])
def test_attributes_reach_every_export_as_given(scene, tmp_path, suffix):
    given = {
        "seen": "2023/06/01",
        "code": "007",
        "tags": {"roof": "tin"},
        "crops": ["rye"],
        "longitude": "east",
        "x": None,
    }
    file = geojson(tmp_path / "a.geojson", *[{"properties": given}] * 2)
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", features=file)
    (path,) = results.export(tmp_path / f"out.{suffix}")
    content = str(pq.read_table(path).to_pylist()).encode() if suffix == "parquet" else path.read_bytes()
    assert all(text in content for text in (b"2023/06/01", b"007", b"tin", b"rye", b"east"))


@pytest.mark.parametrize("options", [{"geometry_encoding": "geoarrow"}, {"write_covering_bbox": True}, {}])
def test_every_geoparquet_encoding(scene, tmp_path, options):
    frame = geopandas.GeoDataFrame({"notes": [None, None]}, geometry=PLOTS, crs=UTM)
    frame.to_parquet(path := tmp_path / "a.geoparquet", **options)
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", features=path)
    assert list(results.to_geopandas().geometry) == PLOTS


def test_parquet_s_own_geometry_type(scene, tmp_path):
    class Wkb(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return b'{"crs": "OGC:CRS84"}'

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, _):
            return cls(storage, "geoarrow.wkb")

    column = Wkb(pa.binary(), "geoarrow.wkb").wrap_array(pa.array([place.wkb for place in PLACES]))
    pq.write_table(pa.table({"shape": column}), path := tmp_path / "a.parquet", store_schema=False)
    assert centres(chips_of(scene, features=path)) == [(500_120, 4_999_880), (500_720, 4_999_280)]


def test_zipped_vector_files(scene, tmp_path):
    (folder := tmp_path / "files").mkdir()
    write_vector(folder / "plots.shp", PLOTS)
    assert [chip.geometry.bounds for chip in chips_of(scene, features=write_archive(tmp_path / "a.zip", folder))] == [
        plot.bounds for plot in PLOTS
    ]
    write_vector(folder / "wells.gpkg", PLOTS[:1])
    with pytest.raises(DecisionError, match=r"pick one, as in b\.zip#product/plots\.shp"):
        chips_of(scene, features=write_archive(tmp_path / "b.zip", folder))
    assert len(chips_of(scene, features=f"{tmp_path}/b.zip#wells")) == 1


@pytest.mark.parametrize(
    ("encoding", "delimiter", "mark"), [("utf-8", ",", "."), ("cp1252", ";", ","), ("utf-16", "\t", ",")]
)
def test_a_spreadsheet_of_places_as_features_and_as_labels(scene, tmp_path, encoding, delimiter, mark):
    rows = [["Relevés de forêt"], ["ID", "Longitude", "Lat (deg)", "Colour"]]
    for id, place, label in zip(["01", "Pré"], PLACES, ["red", "blue"], strict=True):
        rows.append([id, str(place.x).replace(".", mark), str(place.y).replace(".", mark), label])
    with (path := tmp_path / "a.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    chips = chips_of(scene, features=path)
    assert [(chip.id, chip.labels["colour"]) for chip in chips] == [("01", "red"), ("Pré", "blue")]
    assert centres(chips) == [(500_120, 4_999_880), (500_720, 4_999_280)]
    tiles = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=50)
    assert eojev.apply(tiles, labels=path).table["label"].to_pylist() == ["red", None, None, "blue"]


def test_sites_numbered_like_footprints_are_checked_against_their_places(scene, tmp_path):
    plots = write_vector(tmp_path / "f.gpkg", PLOTS)
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", features=plots)
    lines = ["id,lat,lon,colour", f"1,{PLACES[0].y},{PLACES[0].x},red", f"0,{PLACES[1].y},{PLACES[1].x},blue"]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(DecisionError, match="do not lie at its coordinates"):
        eojev.apply(results, labels=path)
    path.write_text(f"id,lat,lon,colour\n0,{PLACES[0].y:.2f},{PLACES[0].x:.2f},red")
    assert eojev.apply(results, labels=path).table["label"].to_pylist() == ["red", None]
    path.write_text("lat,lon,colour\n4999880,500120,red")
    with pytest.raises(DecisionError, match="lat is in decimal degrees"):
        eojev.apply(results, labels=path)


def test_an_attribute_named_like_a_question_hides_no_labels(scene, tmp_path):
    plots = write_vector(
        tmp_path / "f.gpkg", PLOTS, colour=["red", "blue"], colour_problem=["", "haze"], colour_p_h=[6, 7]
    )
    assert [chip.labels["colour"] for chip in chips_of(scene, features=plots)] == ["red", "blue"]


def test_keys_of_a_geopackage_and_ids_that_repeat_are_kept(scene, tmp_path):
    assert [chip.id for chip in chips_of(scene, features=write_vector(tmp_path / "a.gpkg", PLOTS, fid=[7, 9]))] == [
        "7",
        "9",
    ]
    twins = geojson(tmp_path / "a.geojson", {"id": 5}, {"id": 5})
    table = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", features=twins).table
    assert (table["id"].to_pylist(), table["feature_id"].to_pylist()) == (["0", "1"], ["5", "5"])


def test_vector_files_on_a_server(scene, tmp_path, serve):
    write_vector(tmp_path / "a.parquet", PLOTS)
    write_archive(tmp_path / "a.zip", write_vector(tmp_path / "a.shp", PLOTS).parent)
    for name in ("a.parquet", "a.zip"):
        assert centres(chips_of(scene, features=f"{serve(tmp_path)}/{name}?sig=1")) == [
            (500_120, 4_999_880),
            (500_720, 4_999_280),
        ]
