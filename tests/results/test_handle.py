import dataclasses
import shutil

import pandas as pd
import pytest
import rasterio

import eojev


def exported(results, folder):
    files = [file for name in ("a.csv", "a.tif", "a.png") for file in results.export(folder / name, "colour")]
    return {file.name: file.read_bytes() for file in files}


def test_results_export_what_they_held_when_they_were_made(run, truth, tmp_path):
    held = eojev.open_run(run)
    before = exported(held, tmp_path / "before")
    taught = eojev.apply(held, head=eojev.teach(held, truth, per_class=5))
    judged = eojev.apply(held, policy=eojev.calibrate(taught, threshold=0.7), labels={"r0_c0": "red"})
    assert (held.head, held.policy, len(held.labels), taught.policy) == (None, None, 0, None)
    assert exported(held, tmp_path / "after") == before

    with_policy = exported(judged, tmp_path / "judged")
    eojev.apply(run, remove=["policy"])
    shutil.rmtree(run)
    assert exported(judged, tmp_path / "gone") == with_policy
    assert "uncertified" in rasterio.open(tmp_path / "gone/a.accepted.tif").tags()["POLICY"]
    assert "colour_accepted" not in pd.read_csv(tmp_path / "after/a.csv")


def test_results_cannot_be_changed(run):
    results = eojev.open_run(run)
    with pytest.raises(dataclasses.FrozenInstanceError):
        results.table = results.table.slice(0, 1)
    with pytest.raises(ValueError, match="frozen"):
        results.manifest.chips = 1
