import json
import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine

import eojev
from d3_runtime import DecisionError
from eojev.asking import models
from tests.support.commands import command
from tests.support.models import ChannelModel
from tests.support.scenes import NORTH_UP, write_raster

SIDE = 14


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Biomass shows only in the radar's second band, which is stored at half the resolution."""
    folder, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    biomass = rng.uniform(0, 300, (SIDE, SIDE))
    write_raster(folder / "s2.tif", rng.integers(20, 3000, (12, SIDE * 6, SIDE * 6), np.uint16))
    radar = np.kron([np.full_like(biomass, -8), biomass / 20 - 25 + rng.normal(0, 0.7, biomass.shape)], np.ones((3, 3)))
    write_raster(folder / "sar.tif", radar.astype("float32"), transform=NORTH_UP @ Affine.scale(2))
    write_raster(folder / "agb.tif", biomass.astype("float32"), transform=NORTH_UP @ Affine.scale(6))
    model, sources = ChannelModel(), {"s2": folder / "s2.tif", "sar": folder / "sar.tif"}
    return folder, biomass, model, eojev.run(sources, "forest", model=model, out=folder / "run", tile=6)


def test_thousands_points_beside_decimal_commas_are_refused(site):
    with pytest.raises(DecisionError, match=r"1\.250 is unclear"):
        eojev.evaluate(site[3], {"r0_c0": {"biomass": "12,5"}, "r0_c1": {"biomass": "1.250"}})


def test_chips_that_taught_only_an_earlier_question_are_estimated_not_assumed(site, tmp_path):
    _, biomass, _, original = site
    run, ids = shutil.copytree(original.path, tmp_path / "run"), original.table["id"].unique().to_pylist()
    true = dict(zip(ids, biomass.ravel(), strict=True))
    labels = {
        id: {"human_activity": at % 2 == 0, "biomass": None if at % 20 else true[id]} for at, id in enumerate(ids)
    }
    eojev.apply(run, head=eojev.teach(run, labels, features=["colour", "answers"]))
    found = eojev.estimate(run, {id: {"biomass": value} for id, value in true.items()})["biomass"]
    assert found["mean"]["estimate"] == pytest.approx(biomass.mean())


def test_stages_are_batched_and_see_earlier_answers(site):
    _, _, model, results = site
    assert model.calls == 4 * SIDE**2 / 2  # a call for each stage of each batch of two chips
    last, answers = model.requests[-1], results.table["answer"].to_pylist()[-4:]
    assert list(last.questions) == ["biomass"]
    assert len(last.pictures) == 3
    assert last.state.splitlines()[3] == "Image 3 is radar."
    assert last.state.splitlines()[-2] == f"What is the main land cover? Answer: {answers[1]}."


def test_a_run_stores_every_band_of_every_source(site):
    folder, _, _, results = site
    store = results.parts.features
    optical, radar = (spec for spec in store.sizes if spec.kind == "bands")
    assert (optical.name, radar.name, radar.bands) == ("bands:s2", "bands:sar", ("VH", "VV"))
    stored = store.gather(store.sizes, np.array([0])).matrices
    nir = rasterio.open(folder / "s2.tif").read(8)[:6, :6] / 1e4
    assert stored[optical].reshape(12, 2)[optical.bands.index("B08")] == pytest.approx(
        [nir.mean(), nir.std()], rel=1e-4
    )
    assert stored[radar][0, 2:] == pytest.approx([-8, 0], abs=1e-4)


def test_an_untaught_number_is_marked_wherever_it_shows(site, tmp_path, monkeypatch):
    folder, _, _, results = site
    monkeypatch.setattr(models, "open_model", lambda *_, **__: ChannelModel())
    results.export(tmp_path / "a.csv")
    shown = [
        (tmp_path / "a.csv").read_text(),
        rasterio.open(results.path / "biomass.tif").descriptions[0],
        results.plot("biomass").axes[1].get_title(),
        command("apply", results.path).stdout,
        command("ask", folder / "s2.tif", "-t", "forest").stdout,
        command("evaluate", results.path, "--labels", f"biomass={folder / 'agb.tif'}").stdout,
        command("estimate", results.path, "--labels", f"biomass={folder / 'agb.tif'}").stdout,
    ]
    assert ["uncalibrated" in text for text in shown] == [True] * 7


def test_a_head_reads_the_radar_and_its_intervals_become_conformal(site, tmp_path):
    folder, biomass, _, original = site
    run, reference = shutil.copytree(original.path, tmp_path / "run"), f"biomass={folder / 'agb.tif'}"
    ids = original.to_pandas().query("question == 'biomass'")["id"]
    labels = [
        (id, {"biomass": value, "human_activity": value < 100}) for id, value in zip(ids, biomass.ravel(), strict=True)
    ]
    head = eojev.teach(run, dict(labels[::3]), features=["bands:sar", "answers"])
    assert "answers:human_activity" in head.description.lessons["biomass"].features
    assert "answers:human_activity" not in [spec.name for spec in head.features]
    taught = eojev.apply(run, head=head)
    policy = eojev.calibrate(taught, dict(labels[1::3]), assume_random=True)
    results = eojev.apply(run, policy=policy)
    assert eojev.calibrate(results, dict(labels[1::3]), assume_random=True) == policy
    found = json.loads(command("evaluate", run, "--labels", reference, "--json", "-o", tmp_path / "r.html").stdout)[
        "biomass"
    ]
    assert found["r2"] > 0.85
    assert found["rmse"] < found["mean_rmse"] / 2
    assert 0.8 < found["interval_coverage"] < 0.98
    assert found["calibration"] == "conformal"
    assert np.allclose(
        rasterio.open(run / "biomass.tif").read(1).ravel(), results.to_pandas().query("question == 'biomass'")["value"]
    )
    total = eojev.estimate(run, dict(labels[1::3]), assume_random=True)["biomass"]
    assert total["total_unit"] == "Mg"
    assert total["total"]["low"] < biomass.sum() * 0.36 < total["total"]["high"] < 1.15 * total["total"]["low"]


@pytest.mark.parametrize(
    ("sources", "message"),
    [({"sar": "sar.tif"}, "needs the source 's2'"), ({"s2": "s2.tif", "radar": "sar.tif"}, "s2=FILE sar=FILE")],
)
def test_a_task_says_which_sources_it_takes(site, tmp_path, sources, message):
    with pytest.raises(DecisionError, match=message):
        eojev.run(
            {name: site[0] / file for name, file in sources.items()},
            "forest",
            model=ChannelModel(),
            out=tmp_path,
            tile=6,
        )
