import contextlib
import shutil

import pytest

import eojev
from tests.support.browser import browser, tab  # noqa: F401 (fixtures)
from tests.support.landscape import TILE, layout, paint, truth_of
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import write_raster
from tests.support.workbench import Client

GRID = layout("RGB", 20, 20)
TRUTH = truth_of(GRID)


def key_for(id):
    return str(COLOUR["criteria"].index(TRUTH[id]) + 1)


def label_for(ask):
    return TRUTH[ask["id"]]


def teach_some(client, count=12):
    for chip, id in enumerate(list(TRUTH)[:count]):
        client.label([chip], TRUTH[id]).raise_for_status()


@pytest.fixture(scope="session")
def fast_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workbench")
    scene = write_raster(folder / "scene.tif", paint(GRID))
    return eojev.run(scene, TASK, model=ChannelModel(), out=folder / "map", tile=TILE, fast=True).path


@pytest.fixture
def run(fast_run, tmp_path):
    """Of 400 tiles with features, and no answers."""
    return shutil.copytree(fast_run, tmp_path / "map")


@pytest.fixture
def start(monkeypatch):
    """Opens a workbench in this process, and returns it with a client."""
    monkeypatch.setattr("eojev.workbench.bench.FIRST_PAINT", 0)
    with contextlib.ExitStack() as opened:

        def start(run, question="colour", **options):
            workbench = opened.enter_context(eojev.review(run, browser=False, **options))
            return workbench, Client(workbench.url, question)

        yield start
