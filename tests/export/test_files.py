import csv
import json

import geopandas
import numpy as np
import pytest
import rasterio
from odc.geo.geobox import GeoBox

import eojev
from d3_runtime import DecisionError
from eojev.export import rasters
from tests.support.commands import command
from tests.support.models import COLOUR, ChannelModel
from tests.support.scenes import NORTH_UP, ground, write_raster

HOSTILE = ["=cmd()", "<script>$x^$", "@Red"]
QUESTIONS = {
    "colour": COLOUR,
    "Colour": {"type": "noul"},
    "fid": {"type": "score", "criteria": ["low", "mid", "high"]},
    "../../up": {"type": "choice", "instructions": "$\\bad{$", "criteria": HOSTILE},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Four tiles: red, green, green and empty."""
    folder, pixels = tmp_path_factory.mktemp("outputs"), ground(64, 64)
    pixels[0, :32, :32], pixels[:, 32:, 32:] = 250, 0
    scene = write_raster(folder / "scene.tif", pixels)
    return eojev.run(scene, {"questions": QUESTIONS}, model=ChannelModel(), out=folder / "run", tile=32)


def test_the_run_folder_holds_a_table_a_layer_and_maps_with_harmless_names(results):
    stems = ["colour", "Colour_2", "fid", "up"]
    maps = [stem + ending for stem in stems for ending in (".tif", ".probabilities.tif", ".png")]
    expected = {"manifest.json", "parts", "results.parquet", "results.gpkg", *maps}
    assert {path.name for path in results.path.glob("[!.]*")} == expected


def test_the_table_is_geoparquet_with_unrounded_probabilities(results):
    table = geopandas.read_parquet(results.path / "results.parquet")
    assert (len(table), table.crs.to_epsg()) == (16, 32633)
    choice, noul, score = (table.iloc[row] for row in range(3))
    assert (choice.answer, choice.probability, noul.answer) == ("red", choice.probabilities[0], "false")
    assert noul.value == noul.probabilities[1]
    assert score.value == pytest.approx(score.probabilities @ [0, 1, 2])
    assert table.iloc[12:][["answer", "probability", "probabilities", "value"]].isna().all(axis=None)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_vector_layers_have_a_row_for_each_chip(results, tmp_path, name):
    command("export", results.path, "-o", tmp_path / name)
    layer = geopandas.read_file(tmp_path / name)
    assert layer.colour.fillna("").tolist() == ["red", "green", "green", ""]
    assert layer.fid_2[0] == "0"
    assert np.isnan(layer.colour_p_red[3])
    assert layer.crs.to_epsg() == (4326 if name.endswith("json") else 32633)
    assert layer.to_crs(32633).total_bounds == pytest.approx([500_000, 4_999_360, 500_640, 5_000_000], abs=0.01)


def test_csv_holds_no_formula_and_json_lines_keep_the_text(results, tmp_path):
    (table,), (lines,) = results.export(tmp_path / "a.csv"), results.export(tmp_path / "a.jsonl", "../../up")
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert (rows[0]["../../up"], rows[3]["colour_probability"]) == ("'=cmd()", "")
    assert float(rows[0]["longitude"]) == pytest.approx(15.002, abs=1e-3)
    first = json.loads(lines.read_text().splitlines()[0])
    assert (first["answer"], list(first["probabilities"])) == ("=cmd()", HOSTILE)


def test_rasters_are_cogs_with_colours_and_no_zero_for_a_missing_chip(results, tmp_path):
    classes, probabilities = map(rasterio.open, results.export(tmp_path / "a.tif", "colour"))
    assert classes.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    assert (classes.read(1).tolist(), classes.nodata) == ([[0, 1], [1, 255]], 255)
    assert len({classes.colormap(1)[value] for value in range(3)}) == 3
    assert probabilities.descriptions == ("red", "green", "blue")
    assert np.isnan(probabilities.read()[:, 1, 1]).all()
    assert probabilities.read()[:, 0, 0] == pytest.approx(results.table["probabilities"][0].as_py())


def test_overviews_invent_no_class(tmp_path):
    classes = np.random.default_rng(0).choice(np.array([0, 8], np.uint8), (1, 1200, 1200))
    grid, colours = GeoBox((1200, 1200), NORTH_UP, None), np.zeros((9, 3), int)
    rasters.write_cog(tmp_path / "a.tif", grid, classes, ["q"], {}, colours)
    assert set(np.unique(rasterio.open(tmp_path / "a.tif", overview_level=0).read())) == {0, 8}


def test_an_interrupted_export_leaves_the_old_file(results, tmp_path, monkeypatch):
    (tmp_path / "a.tif").write_bytes(b"old")
    monkeypatch.setattr(rasterio.io.BufferedDatasetWriter, "write_colormap", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        results.export(tmp_path / "a.tif", "colour")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.tif", b"old")]


def test_an_export_never_replaces_the_source_or_the_run(results):
    for path in (results.path.parent / "scene.tif", results.path / "results.parquet"):
        with pytest.raises(DecisionError, match="write to another file"):
            results.export(path, "colour")
    with pytest.raises(DecisionError, match="cannot tell a format"):
        results.export("a.xlsx")


def test_the_plot_and_the_notebook_view(results):
    legend = results.plot("colour").axes[1].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["red (1)", "green (2)", "blue (0)"]
    assert "data:image/png" in results._repr_html_()
    with pytest.raises(DecisionError, match="did you mean 'colour'"):
        results.plot("color")
