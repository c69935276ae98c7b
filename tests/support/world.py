import shutil

import numpy as np
import pytest

import eojev
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import patchwork, write_labels, write_raster

SIDE = 30
IDS = [f"r{row}_c{col}" for row in range(SIDE) for col in range(SIDE)]


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A finished run of 900 tiles, and true classes under which its answers are a little overconfident."""
    folder, rng = tmp_path_factory.mktemp("world"), np.random.default_rng(0)
    colours = rng.integers(10, 255, (SIDE, SIDE, 3))
    eojev.run(
        write_raster(folder / "scene.tif", patchwork(colours)), TASK, model=ChannelModel(), out=folder / "run", tile=8
    )
    true = (colours.reshape(-1, 3) / 36 + rng.gumbel(size=(SIDE**2, 3))).argmax(1)
    return folder, dict(zip(IDS, np.array(["red", "green", "blue"])[true].tolist(), strict=True))


@pytest.fixture
def run(world, tmp_path):
    return shutil.copytree(world[0] / "run", tmp_path / "run")


@pytest.fixture
def truth(world):
    return world[1]


@pytest.fixture
def audit(truth, tmp_path):
    def write(count=600, draw="random"):
        ids = np.random.default_rng(1).permutation(IDS)[:count]
        return write_labels(tmp_path / f"{draw}-{count}.csv", [(id, truth[id], draw) for id in ids])

    return write
