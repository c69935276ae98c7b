"""Lost parts, changed sources, stalled servers and access tokens."""

import http.server
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest
import rasterio

import eojev
from d3_runtime import DecisionError
from eojev.jobs import saving
from eojev.sources import revisions
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, write_archive, write_raster, write_vrt


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Of a run of four parts."""
    monkeypatch.setattr(saving, "ROWS_PER_PART", 16)
    scene = write_raster(tmp_path / "scene.tif", ground(64, 64))
    return {"source": scene, "task": TASK, "out": tmp_path / "run", "tile": 8}


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 0xFF
    path.write_bytes(content)


HARMS = {"lost": os.unlink, "cut": lambda path: os.truncate(path, 300), "flipped": flip_a_byte}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["rows-0000002.parquet", "rows-0000004.parquet", "features-0000001.arrow"])
def test_a_harmed_part_is_named_and_computed_again(settings, name, harm, caplog):
    whole = eojev.run(**settings, model=ChannelModel())
    HARMS[harm](whole.path / "parts" / name)
    if name.startswith("rows"):
        with pytest.raises(DecisionError, match=f"{name} is (missing|damaged)"):
            eojev.apply(whole.path, labels={"r0_c0": "red"})
    assert eojev.open_run(whole.path).table.equals(whole.table)
    with caplog.at_level(logging.WARNING):
        again = eojev.run(**settings, model=(model := ChannelModel()))
    assert name in caplog.text
    assert len(model.requests) == 16
    assert again.table.equals(whole.table)
    assert eojev.teach(again, {f"r{row}_c0": ["red", "blue"][row % 2] for row in range(8)}).questions


def test_lost_labels_are_restored_from_the_table(settings):
    labelled = eojev.apply(eojev.run(**settings, model=ChannelModel()), labels={"r0_c1": "red"})
    for write_again in (lambda: eojev.apply(labelled), lambda: eojev.run(**settings, model=ChannelModel())):
        (labelled.path / "parts/labels.parquet").unlink()
        assert write_again().table.equals(labelled.table)
    shutil.rmtree(labelled.path / "parts")
    assert eojev.run(**settings, model=ChannelModel()).table.equals(labelled.table)


def test_what_is_built_from_the_parts_is_built_again(settings, tmp_path):
    whole = eojev.run(**settings, model=ChannelModel())
    for name in ("results.parquet", "parts/backdrop-0.png"):
        os.truncate(whole.path / name, 300)
    opened = eojev.open_run(whole.path)
    assert opened.table.equals(whole.table)
    assert opened.export(tmp_path / "a.png")[0].exists()


@pytest.mark.parametrize("how", ["scene", "vrt", "vrt of a vrt", "zip", "folder", "too large to hash"])
def test_one_changed_pixel_of_a_large_file_is_noticed(tmp_path, how, monkeypatch):
    scene = write_raster(tmp_path / "files/scene.tif", ground(1250, 1250))
    if how == "too large to hash":
        monkeypatch.setattr(revisions, "MOST_BYTES_HASHED", 0)

    def run():
        source = tmp_path / "files" if how == "folder" else scene
        if "vrt" in how:
            source = write_vrt(tmp_path / "a.vrt", scene)
        if how == "vrt of a vrt":
            (outer := tmp_path / "b.vrt").write_text(source.read_text().replace("files/scene.tif", "a.vrt"))
            source = outer
        if how == "zip":
            source = write_archive(tmp_path / "a.zip", tmp_path / "files")
        return eojev.run(
            source, TASK, model=ChannelModel(), out=tmp_path / "run", tile=None if how == "folder" else 1250
        )

    assert run().table.equals(run().table)
    with rasterio.open(scene, "r+") as dataset:
        dataset.write(dataset.read(window=((0, 1), (300, 301))) + 1, window=((0, 1), (300, 301)))
    with pytest.raises(DecisionError, match="the source has changed"):
        run()


@pytest.mark.parametrize("tile", [None, 50])
def test_a_new_mask_file_is_noticed(tmp_path, tile):
    scene = write_raster(tmp_path / "a.tif", ground())
    eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=tile)
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open(twin := write_raster(tmp_path / "b.tif", ground()), "r+") as dataset,
    ):
        dataset.write_mask(ground()[0] > 30)
    twin.with_suffix(".tif.msk").rename(scene.with_suffix(".tif.msk"))
    with pytest.raises(DecisionError, match="the source has changed"):
        eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=tile)


def test_a_remote_file_is_known_by_its_etag(tmp_path, serve):
    class Tagged(http.server.SimpleHTTPRequestHandler):
        etag = "one"

        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def end_headers(self):
            self.send_header("ETag", self.etag)
            super().end_headers()

    write_raster(tmp_path / "a.png", ground(), crs=None)
    settings = {"source": f"{serve(Tagged)}/a.png", "task": TASK, "model": ChannelModel(), "out": tmp_path / "run"}
    assert eojev.run(**settings).table.equals(eojev.run(**settings).table)
    Tagged.etag = "two"
    with pytest.raises(DecisionError, match="the source has changed"):
        eojev.run(**settings)


@pytest.mark.parametrize("secret", ["{}/{}?sig=SECRET", "{}/{}?SECRET", "{}/{}?name=UTF-8''a&sig=SECRET"])
def test_no_error_or_log_shows_a_token(settings, serve, tmp_path, secret, caplog):
    run, address = eojev.run(**settings, model=ChannelModel()).path, serve(tmp_path).replace("//", "//me:SECRET@")

    def start(**changes):
        return eojev.run(**settings | {"out": tmp_path / "other", "model": ChannelModel()} | changes)

    uses = {
        **dict.fromkeys(["a.csv", "a.jsonl", "a.gpkg", "a.tif", "a.xlsx"], lambda url: eojev.apply(run, labels=url)),
        **dict.fromkeys(["b.jsonl", "b.h5", "b.tif", "b.json", "b.zip"], lambda url: start(source=url, tile=None)),
        **dict.fromkeys(["c.csv", "c.geojson", "c.parquet"], lambda url: start(features=url)),
        "a.yaml": lambda url: start(task=url),
        "a.json": lambda url: eojev.apply(run, policy=url),
        "a.safetensors": lambda url: eojev.apply(run, head=url),
        "run": eojev.open_run,
    }
    with caplog.at_level(logging.INFO):
        for name, use in uses.items():
            with pytest.raises(DecisionError) as caught:
                use(secret.format(address, name))
            assert "SECRET" not in f"{caught.value} {caplog.text}", name


def test_ctrl_c_ends_a_command_that_waits_for_a_server(serve, tmp_path):
    asked, done = threading.Event(), threading.Event()

    class Silent(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.set()
            done.wait()

    arguments = [sys.executable, "-m", "eojev", "preview", f"{serve(Silent)}/a.tif", "--tile", "8"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            assert asked.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            done.set()
            process.kill()
