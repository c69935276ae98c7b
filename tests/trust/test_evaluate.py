import json

import numpy as np
import pytest
from sklearn import metrics

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import patchwork, write_raster

QUESTIONS = {
    "colour": COLOUR,
    "green": {"type": "noul", "instructions": "Greener than red?"},
    "level": {"type": "score", "instructions": "How blue?", "criteria": ["low", "middle", "high"]},
}


def test_metrics_agree_with_scikit_learn(world, truth, tmp_path):
    results = eojev.run(world[0] / "scene.tif", {"questions": QUESTIONS}, model=ChannelModel(), out=tmp_path, tile=8)
    classes = np.array([COLOUR["criteria"].index(label) for label in truth.values()])
    labels = {id: {"colour": truth[id], "green": c == 1, "level": c} for id, c in zip(truth, classes, strict=True)}
    evaluation = eojev.evaluate(results, labels)
    for name, true in {"colour": classes, "green": (classes == 1).astype(int), "level": classes}.items():
        p = np.stack(results.to_pandas().query("question == @name")["probabilities"])
        expected = {
            "accuracy": metrics.accuracy_score(true, p.argmax(1)),
            "macro_precision": metrics.precision_score(true, p.argmax(1), average="macro"),
            "macro_recall": metrics.recall_score(true, p.argmax(1), average="macro"),
            "macro_f1": metrics.f1_score(true, p.argmax(1), average="macro"),
            "log_loss": metrics.log_loss(true, p),
            "brier": metrics.brier_score_loss(true, p),
            "majority_accuracy": np.bincount(true).max() / 900,
        }
        bins, gaps = (p.max(1) * 15).astype(int), p.max(1) - (p.argmax(1) == true)
        expected["calibration_error"] = sum(abs(gaps[bins == each].sum()) for each in range(16)) / 900
        if name == "green":
            expected["auroc"] = metrics.roc_auc_score(true, p[:, 1])
        if name == "level":
            expected["quadratic_kappa"] = metrics.cohen_kappa_score(true, p.argmax(1), weights="quadratic")
            expected["mae"] = metrics.mean_absolute_error(true, p @ [0, 1, 2])
        assert {key: evaluation[name][key] for key in expected} == pytest.approx(expected)
        assert evaluation[name]["accuracy_low"] < expected["accuracy"] < evaluation[name]["accuracy_high"]


def test_two_runs_are_compared_on_the_same_chips(run, audit, world, tmp_path):
    eojev.run(world[0] / "scene.tif", TASK, model=ChannelModel(), out=tmp_path / "swapped", tile=8, bands="2,1,3")
    found = json.loads(command("evaluate", run, tmp_path / "swapped", "--labels", audit(), "--json").stdout)["colour"]
    assert found["accuracy_other"] == eojev.evaluate(tmp_path / "swapped", audit())["colour"]["accuracy"]
    assert 0 < found["accuracy_difference_low"] < found["accuracy_difference"] < found["accuracy_difference_high"]


def test_the_report_has_its_charts_and_chips_and_works_without_the_imagery(run, audit, tmp_path):
    assert "majority gets" in command("evaluate", run, "--labels", audit(), "-o", tmp_path / "r.html").stdout
    assert (tmp_path / "r.html").read_text().count("<img") == 4 + 12
    eojev.evaluate(run, audit()).report(tmp_path / "r.html", source=tmp_path / "gone.tif")
    assert (tmp_path / "r.html").read_text().count("<img") == 4


def test_one_label_gives_valid_json_and_none_a_clear_error(run):
    assert json.loads(json.dumps(eojev.evaluate(run, {"r0_c0": "red"}), allow_nan=False))["colour"]["labels"] == 1
    with pytest.raises(DecisionError, match="no answer has a label"):
        eojev.evaluate(run)


def test_the_same_places_at_more_dates_do_not_narrow_the_intervals(tmp_path):
    dates = ["2021-06-01", "2022-06-01", "2023-06-01"]
    pixels = patchwork(np.random.default_rng(0).integers(10, 255, (6, 6, 3)))
    scenes = [write_raster(tmp_path / f"{date}.tif", pixels) for date in dates]
    results = eojev.run(scenes, TASK, model=ChannelModel(), tile=8)

    def evaluated(dates):
        labels = {f"{date}/r{row}_c{col}": "red" for date in dates for row, col in np.ndindex(2, 5)}
        return eojev.evaluate(results, labels, other=results)["colour"]

    once, thrice = evaluated(dates[:1]), evaluated(dates)
    assert (once["labels"], thrice["labels"]) == (10, 30)
    for end in ("accuracy_low", "accuracy_high", "accuracy_difference_low", "accuracy_difference_high"):
        assert thrice[end] == pytest.approx(once[end])
