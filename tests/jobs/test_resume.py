import json
import random
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
import rasterio

import eojev
from d3_runtime import DecisionError, RequestError
from eojev.store.folder import RunFolder
from tests.support.models import COLOUR, TASK, ChannelModel, Interrupted
from tests.support.scenes import ground, write_raster
from tests.support.serving import wait_until


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", ground(64, 64))


def test_a_run_killed_at_random_moments_equals_an_uninterrupted_one(tmp_path):
    scene, rng = write_raster(tmp_path / "scene.tif", ground(200, 200)), random.Random(0)
    folder, left = RunFolder(tmp_path / "killed"), 625
    for how in (signal.SIGKILL, signal.SIGINT) * 3:
        # The moment is set by its progress and not by the clock, so that it falls midway on any machine.
        goal = max(left - rng.randint(0, 60), 0)
        arguments = [sys.executable, "-m", "tests.jobs.slow_run", scene, folder.path]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout.readline() == b"started\n"
            wait_until(lambda goal=goal: len(folder.unfinished(625)) <= goal)
            time.sleep(rng.uniform(0, 0.03))
            process.send_signal(how)
        left = len(folder.unfinished(625))
    assert 0 < left < 625
    model = ChannelModel()
    resumed = eojev.run(scene, TASK, model=model, out=tmp_path / "killed", tile=8)
    whole = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "whole", tile=8)
    assert len(model.requests) == left
    assert resumed.table.equals(whole.table)
    assert len(set(resumed.table["id"].to_pylist())) == len(resumed.table) == 625
    assert (rasterio.open(resumed.path / "colour.tif").read() == rasterio.open(whole.path / "colour.tif").read()).all()


def test_ctrl_c_keeps_what_was_finished_and_it_can_be_opened(scene, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        eojev.run(scene, TASK, model=Interrupted(), out=tmp_path / "run", tile=8)
    assert eojev.open_run(tmp_path / "run").statuses() == {"ok": 16}


def test_chips_are_batched_and_one_that_the_model_refuses_fails_alone(scene, tmp_path):
    class Picky(ChannelModel):
        def logits(self, requests):
            if any(
                (request.pictures[0].pixels == ground(64, 64)[:, :8, :8].transpose(1, 2, 0)).all()
                for request in requests
            ):
                raise RequestError("too long")
            return super().logits(requests)

    results = eojev.run(scene, TASK, model=(model := Picky()), out=tmp_path / "run", tile=8)
    assert (results.statuses(), results.problems()) == ({"ok": 63, "error": 1}, {("error", "too long"): 1})
    assert model.calls == 7 + 7


def test_two_processes_cannot_write_one_run(scene, tmp_path):
    with RunFolder(tmp_path / "run").locked():
        other = subprocess.run(
            [sys.executable, "-m", "tests.jobs.slow_run", scene, tmp_path / "run"], capture_output=True
        )
    assert b"another process is writing" in other.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": TASK | {"state": "Other."}}, "the state: was 'A test.', now 'Other.'"),
        ({"task": TASK | {"questions": {"colour": COLOUR | {"criteria": ["a", "b"]}}}}, "options of question 'colour'"),
        ({"model": ChannelModel(fingerprint="other")}, r"the model was channels \(channels-1\)"),
        ({"tile": 16}, "--tile: was 32, now 16"),
        ({"bands": "3,2,1"}, "the rendering of scene"),
    ],
)
def test_a_changed_setting_is_refused_by_name(scene, tmp_path, change, message):
    settings = {"source": scene, "task": TASK, "model": ChannelModel(), "out": tmp_path / "run", "tile": 32}
    before = eojev.run(**settings).table
    with pytest.raises(DecisionError, match=message):
        eojev.run(**settings | change)
    assert eojev.open_run(tmp_path / "run").table.equals(before)


def test_a_moved_source_resumes_and_a_changed_one_does_not(scene, tmp_path):
    eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile="320m")
    (tmp_path / "elsewhere").mkdir()
    moved, model = scene.rename(tmp_path / "elsewhere/scene.tif"), ChannelModel()
    eojev.run(moved, TASK, model=model, out=tmp_path / "run", tile="320m")
    assert model.calls == 0
    with pytest.raises(DecisionError, match="the source has changed: scene"):
        eojev.run(write_raster(moved, ground(64, 64, seed=1)), TASK, model=model, out=tmp_path / "run", tile="320m")


def test_an_unreadable_file_is_an_error_row_that_can_be_mended(tmp_path):
    for name in "abc":
        write_raster(tmp_path / f"chips/{name}.png", ground(), crs=None)
    whole = (tmp_path / "chips/b.png").read_bytes()
    (tmp_path / "chips/b.png").write_bytes(whole[:2000])
    rows = eojev.run(tmp_path / "chips", TASK, model=ChannelModel(), out=tmp_path / "run").table.to_pylist()
    assert [row["status"] for row in rows] == ["ok", "error", "ok"]
    assert "b.png" in rows[1]["message"]
    assert {rows[1][column] for column in ("answer", "probability", "probabilities", "value", "accepted")} == {None}
    (tmp_path / "chips/b.png").write_bytes(whole)
    mended = eojev.run(tmp_path / "chips", TASK, model=(model := ChannelModel()), out=tmp_path / "run")
    assert (mended.statuses(), len(model.requests)) == ({"ok": 3}, 1)
    write_raster(tmp_path / "chips/c.png", ground(seed=1), crs=None)
    with pytest.raises(DecisionError, match=r"the source has changed.*c\.png"):
        eojev.run(tmp_path / "chips", TASK, model=model, out=tmp_path / "run")


def test_a_folder_that_is_not_a_run_is_left_alone(scene, tmp_path):
    with pytest.raises(DecisionError, match="is not a run"):
        eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path, tile=32)


def test_a_later_format_is_refused(scene, tmp_path):
    path = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run").path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    with pytest.raises(DecisionError, match="format version 3"):
        eojev.open_run(tmp_path / "run")


def test_a_token_that_expires_midway_is_replaced_and_never_stored(tmp_path, capfd):
    scene = write_raster(tmp_path / "scene.tif", ground(1024, 1024), driver="COG", blocksize=64, overviews="none")
    arguments = [sys.executable, "-m", "tests.jobs.range_server", scene]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/scene.tif?sig="
            with pytest.raises(DecisionError, match="finished ones are kept") as stopped:
                eojev.run(f"{url}SECRET-short", TASK, model=(first := ChannelModel()), out=tmp_path / "run", tile=64)
            resumed = eojev.run(
                f"{url}SECRET-long", TASK, model=(second := ChannelModel()), out=tmp_path / "run", tile=64
            )
            with pytest.raises(DecisionError, match="the source has changed"):
                eojev.run(f"{url}SECRET-replaced", TASK, model=ChannelModel(), out=tmp_path / "run", tile=64)
        finally:
            server.kill()
    assert 0 < len(first.requests) == 256 - len(second.requests) < 256
    assert resumed.table.equals(eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "local", tile=64).table)
    messages = [pq.read_table(part)["message"].to_pylist() for part in resumed.path.glob("parts/rows-*")]
    assert "SECRET" not in f"{stopped.value} {capfd.readouterr()} {messages}"
    assert not any(b"SECRET" in path.read_bytes() for path in resumed.path.rglob("*") if path.is_file())


def test_a_lost_band_stops_only_a_run_that_reads_it(tmp_path):
    for band in ("red", "green", "blue", "nir"):
        write_raster(tmp_path / f"bands/{band}.tif", ground(16, 16)[0].astype("uint16"))
    settings = {"source": tmp_path / "bands", "task": TASK, "model": ChannelModel(), "tile": 8}
    eojev.run(**settings, out=tmp_path / "all")
    shown = eojev.run(**settings, out=tmp_path / "shown", band_statistics=False)
    (tmp_path / "bands/nir.tif").unlink()
    assert eojev.run(**settings, out=tmp_path / "shown", band_statistics=False).table.equals(shown.table)
    with pytest.raises(DecisionError, match="the bands: was 'blue, green, nir, red', now 'blue, green, red'"):
        eojev.run(**settings, out=tmp_path / "all")
