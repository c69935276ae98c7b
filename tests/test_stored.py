"""What earlier releases wrote. The files under `stored/` never change; a new format version adds a folder."""

import shutil
from pathlib import Path

import pytest

import eojev
from eojev.stored import read_stored
from eojev.training.folder import Training

VERSIONS = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_run_head_policy_and_labels_open_whole(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    saved = eojev.open_run(run).to_pandas()
    bare = eojev.apply(run, remove=["head", "policy", "labels"]).table
    assert set(bare["answered_by"].to_pylist()) == {"channels"}
    files = {"head": "head.safetensors", "policy": "policy.json", "labels": "labels.csv"}
    rebuilt = eojev.apply(run, **{kind: stored / name for kind, name in files.items()}).to_pandas()
    for column in ("id", "answer", "accepted", "label", "draw", "calibration"):
        assert rebuilt[column].equals(saved[column])
    for column in ("probability", "value", "low", "high"):
        assert list(rebuilt[column]) == pytest.approx(list(saved[column]), nan_ok=True)
    assert set(saved["accepted"].dropna()) == {True, False}


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_a_stored_training_description_opens(stored):
    training = read_stored(Training, (stored / "training-state.json").read_bytes(), stored)
    assert (training.step, training.recipe.text_rank) == (3, 32)


def test_a_stored_policy_keeps_the_fingerprint_that_a_cascade_knows_it_by():
    assert eojev.Policy.load(VERSIONS[0] / "policy.json").fingerprint == "06379afa5a4b6276"
