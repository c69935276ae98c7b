"""Scenes of noisy tiles, laid out by letters, on which `ChannelModel` is right or surely wrong."""

from pathlib import Path

import numpy as np
import pytest

import eojev
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import write_labels, write_raster

TILE = 8
# Each letter's colour, and its true label.
GROUND = {
    "R": ((200, 50, 40), "red"),
    "G": ((40, 190, 50), "green"),
    "B": ((30, 60, 200), "blue"),
    "A": ((70, 220, 120), "blue"),  # The model is sure that it is green.
    "W": ((240, 244, 255), "blue"),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layout(letters, rows, columns, seed=0):
    return np.random.default_rng(seed).permutation(np.resize(list(letters), rows * columns)).reshape(rows, columns)


def paint(grid, seed=0):
    rng = np.random.default_rng(seed)
    colours = np.array([[GROUND[letter][0] for letter in row] for row in grid])
    flat = (colours + rng.integers(-4, 5, colours.shape)).repeat(TILE, 0).repeat(TILE, 1)
    return (flat + rng.integers(-12, 13, flat.shape)).clip(1, 254).astype(np.uint8).transpose(2, 0, 1)


def truth_of(grid):
    return {f"r{row}_c{column}": GROUND[letter][1] for (row, column), letter in np.ndenumerate(grid)}


def run(source, out, task=TASK, **options):
    return eojev.run(source, task, out=out, **{"model": ChannelModel(), "tile": TILE} | options)


def scene_run(name, grid, seed=0, **options):
    """Writes NAME.tif in the current folder, and runs it into NAME."""
    return run(write_raster(Path(f"{name}.tif"), paint(grid, seed)), name, **options)


def label_file(truth, draw="random", path="labels.csv"):
    return write_labels(Path(path), [(id, label, draw) for id, label in truth.items()])


def sample_of(truth, count, seed=0):
    return {id: truth[id] for id in np.random.default_rng(seed).permutation(list(truth))[:count].tolist()}


def sound_policy(**options):
    """Certified on a scene at 10 m where the model is always right."""
    grid = layout("RGB", 9, 9)
    return eojev.calibrate(scene_run("audited", grid, **options), label_file(truth_of(grid)))


def frame(results):
    return results.to_pandas().set_index("id")
