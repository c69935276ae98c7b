import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys

import distributed
import pytest
import rioxarray

import eojev
from d3_runtime import DecisionError
from eojev.asking.loaders import ModelChoice
from eojev.jobs.job import Job
from eojev.store.folder import RunFolder
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, write_raster
from tests.support.serving import wait_until


class DiesOnce(ChannelModel):
    """Notes each load in `folder`. The first worker to reach its fifth batch is killed."""

    def __init__(self, folder):
        super().__init__(delay=0.002)
        self.folder = folder
        with (folder / "loads").open("a") as loads:
            loads.write(f"{os.getpid()}\n")

    def logits(self, requests):
        if self.calls == 5:
            with contextlib.suppress(FileExistsError):
                (self.folder / "killed").mkdir()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().logits(requests)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    scene = write_raster(folder / "scene.tif", ground(200, 200))
    return scene, eojev.run(scene, TASK, model=ChannelModel(), out=folder / "run", tile=8).table


def test_two_workers_equal_a_local_run_though_one_is_killed(local, tmp_path):
    scene, expected = local
    results = eojev.run(
        scene, TASK, model=functools.partial(DiesOnce, tmp_path), out=tmp_path / "run", tile=8, workers=2
    )
    assert results.table.equals(expected)
    assert (tmp_path / "killed").exists()
    loads = (tmp_path / "loads").read_text().split()
    assert len(set(loads)) == len(loads)
    assert str(os.getpid()) not in loads


def test_a_worker_computes_a_cube_of_dask_s_by_itself(tmp_path):
    """On the cluster, it would wait for the very workers that wait for it."""
    scene = write_raster(tmp_path / "a.tif", ground(1100, 1100))
    cube = rioxarray.open_rasterio(scene, chunks=550)
    results = eojev.run(cube, TASK, model=functools.partial(ChannelModel), tile=55, workers=2)
    assert results.table.equals(eojev.run(scene, TASK, model=ChannelModel(), tile=55).table)


def test_a_killed_driver_resumes_between_local_and_cluster_runs(local, tmp_path):
    scene, expected = local
    folder, left = RunFolder(tmp_path / "run"), 625
    settings = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, scheduler_kwargs={"dashboard": False}, **settings
    ) as cluster:
        for scheduler in ([], [cluster.scheduler_address]):
            with subprocess.Popen(
                [sys.executable, "-m", "tests.jobs.slow_run", scene, folder.path, *scheduler]
            ) as driver:
                wait_until(lambda left=left: len(folder.unfinished(625)) < left)
                driver.kill()
            left = len(folder.unfinished(625))
            assert left > 0
        shutil.copytree(folder.path, tmp_path / "copy")
        with pytest.raises(DecisionError, match="the model was"):
            eojev.run(
                scene,
                TASK,
                model=functools.partial(ChannelModel, fingerprint="new"),
                out=folder.path,
                tile=8,
                scheduler=cluster.scheduler_address,
            )
        assert eojev.run(
            scene, TASK, model=ChannelModel, out=folder.path, tile=8, scheduler=cluster.scheduler_address
        ).table.equals(expected)
    assert eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "copy", tile=8).table.equals(expected)


def test_a_worker_gets_its_own_gpu_unless_a_device_was_named():
    def device(choice):
        return Job(None, None, None, choice).on_gpu("cuda:3").load_model.device

    assert [device(ModelChoice("small", each)) for each in (None, "cuda", "cpu", "cuda:1")] == [
        "cuda:3",
        "cuda:3",
        "cpu",
        "cuda:1",
    ]
    assert device(ModelChoice("http://127.0.0.1:1")) is None


def test_a_loaded_model_is_not_sent_to_workers(local, tmp_path):
    with pytest.raises(DecisionError, match="name"):
        eojev.run(local[0], TASK, model=ChannelModel(), out=tmp_path, tile=8, workers=2)
