"""Means over uneven chips, and shares."""

import subprocess
import sys

import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from eojev.stats.totals import number_total
from eojev.tasks.quantity import Quantity
from tests.support.models import ChannelModel
from tests.support.scenes import UTM, ground, patchwork, write_raster

COVER = {"questions": {"cover": {"type": "number", "unit": "%", "edges": [0, 50, 100]}}}


@pytest.mark.parametrize("crs", [UTM, None])
def test_a_sliver_weighs_as_much_as_its_ground(tmp_path, crs):
    cover = np.full((34, 34), 10, "float32")
    cover[:32, :32] = 80
    scene = write_raster(tmp_path / "a.tif", ground(34, 34), crs=crs)
    results = eojev.run(scene, COVER, model=ChannelModel(), out=tmp_path / "run", tile=16)
    estimate = eojev.estimate(results, write_raster(tmp_path / "cover.tif", cover, crs=crs))
    assert estimate["cover"]["mean"]["estimate"] == pytest.approx(cover.mean())


def test_intervals_over_uneven_chips_hold_the_truth():
    rng, quantity = np.random.default_rng(0), Quantity("%", (0, 50, 100))
    weights = rng.choice([1, 0.03], 600, p=[0.7, 0.3])
    truth = rng.normal(np.where(weights < 1, 20, 70), 10).clip(0, 100)
    predicted, hits = truth + rng.normal(5, 15, 600), 0
    for _ in range(200):
        audit = rng.permutation(600) < 60
        total = number_total(weights, predicted, audit, truth[audit], quantity, 0.9)
        hits += total.low <= weights @ truth <= total.high
        assert total.high - total.low < 0.2 * total.estimate
    assert hits >= 172


def test_no_percentage_is_over_100(tmp_path):
    brightness = np.linspace(20, 250, 144).reshape(12, 12)
    scene = write_raster(tmp_path / "a.tif", patchwork(np.dstack([brightness] * 3)))
    results = eojev.run(scene, COVER, model=ChannelModel(), out=tmp_path / "run", tile=8)
    truth = dict(zip(results.table["id"].to_pylist(), np.minimum(brightness.ravel() + 40, 100), strict=True))
    ids = list(truth)
    head = eojev.teach(results, {id: truth[id] for id in ids[:24]}, features=["colour"])
    taught = eojev.apply(results, head=head)
    audit = {id: {"cover": truth[id], "draw": "random"} for id in ids[24::3]}
    certified = eojev.apply(taught, policy=eojev.calibrate(taught, audit)).to_pandas()
    assert certified[["value", "median", "low", "high"]].max().tolist() == [100] * 4
    assert max(eojev.estimate(taught, audit)["cover"]["mean"].values()) <= 100
    with pytest.raises(DecisionError, match="from 0 to 100"):
        eojev.apply(results, labels={"r0_c0": 250})


def test_estimate_and_calibrate_import_no_slow_package():
    slow = {"torch", "transformers", "sklearn", "scipy.stats", "matplotlib", "geopandas"}
    code = f"import sys, eojev; eojev.estimate, eojev.calibrate; print(sorted({slow} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
