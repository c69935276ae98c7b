"""No output destroys a file that is someone's work, or leaves half of one."""

import resource
import shutil

import geopandas
import pyogrio
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, pixel_box, write_raster, write_vrt

SUFFIXES = ["csv", "jsonl", "parquet", "gpkg", "geojson", "tif", "png"]


@pytest.fixture
def results(tmp_path):
    scene = write_vrt(tmp_path / "mosaic.vrt", write_raster(tmp_path / "scene.tif", ground(64, 64)))
    return eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=8)


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_replaces_only_its_own_unchanged_file(results, tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    path.write_text("id,colour\nr0_c0,red\n")
    before = content_of(tmp_path)
    with pytest.raises(DecisionError, match="no record of writing it"):
        results.export(path)
    assert content_of(tmp_path) == before
    path.unlink()
    results.export(path)
    shutil.rmtree(tmp_path / ".eojev")
    results.export(path)
    eojev.apply(results, labels={"r0_c0": "red"}).export(path)
    for without_that_label in (
        results,
        eojev.apply(shutil.copytree(results.path, tmp_path / "other"), labels={"r1_c1": "red"}),
    ):
        with pytest.raises(DecisionError, match="holds 1 label"):
            without_that_label.export(path)
    path.write_bytes(b"x" + path.read_bytes())
    with pytest.raises(DecisionError, match="has been changed since"):
        eojev.open_run(results.path).export(path)


def test_imagery_and_files_beside_a_raster_are_kept(results, tmp_path):
    write_raster(tmp_path / "out.probabilities.tif", ground())
    before = content_of(tmp_path)
    for name in ("scene.tif", "out.tif"):
        with pytest.raises(DecisionError, match="exists"):
            results.export(tmp_path / name)
    assert content_of(tmp_path) == before


def test_a_run_keeps_a_geopackage_that_was_edited(results):
    fields = geopandas.GeoDataFrame(geometry=[pixel_box(0, 0, 4, 4)], crs=results.manifest.crs)
    eojev.apply(results)
    fields.to_file(results.path / "results.gpkg", layer="fields")
    eojev.apply(results)
    (kept,) = results.path.glob("*.kept-*")
    assert sorted(pyogrio.list_layers(kept)[:, 0]) == ["fields", "results"]
    assert pyogrio.list_layers(results.path / "results.gpkg")[:, 0].tolist() == ["results"]


def test_pages_previews_heads_and_policies_keep_other_files(results, tmp_path):
    labels = dict(zip(results.table["id"].to_pylist(), ["red", "green"] * 32, strict=True))
    writers = {
        "a.html": lambda path: eojev.review(results, path, random=2),
        "b.html": eojev.evaluate(results, labels).report,
        "a.png": lambda path: command("preview", tmp_path / "scene.tif", "--tile", 64, "-o", path),
        "a.safetensors": eojev.teach(results, labels, features=["colour"]).save,
        "a.json": eojev.calibrate(results, labels).save,
    }
    for name, write in writers.items():
        (path := tmp_path / name).write_text("mine")
        with pytest.raises(DecisionError, match="exists"):
            write(path)
        assert path.read_text() == "mine"
        path.unlink()
        write(path)
        write(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error_and_leaves_the_earlier_file(results, tmp_path, suffix):
    size = max(path.stat().st_size for path in results.export(tmp_path / f"out.{suffix}"))
    before, limits = content_of(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (size // 3, size * 9 // 10, size - 5):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=f"out.{suffix}"):
                results.export(tmp_path / f"out.{suffix}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert content_of(tmp_path) == before


def test_a_local_grid_has_x_and_y_in_place_of_degrees(tmp_path):
    scene = write_raster(tmp_path / "a.tif", ground(8, 8), crs='LOCAL_CS["Site",UNIT["metre",1]]')
    results = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=8)
    header, row = results.export(tmp_path / "a.csv")[0].read_text().splitlines()
    assert header.endswith('"x","y"') and row.endswith("500040,4999960")
    with pytest.raises(DecisionError, match="local CRS"):
        results.export(tmp_path / "a.geojson")
