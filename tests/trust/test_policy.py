import json

import numpy as np
import pytest
import rasterio

import eojev
from d3_runtime import DecisionError
from eojev.overlays import reasons
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel, Interrupted
from tests.support.scenes import write_labels


def test_a_policy_accepts_the_same_in_apply_in_run_and_in_a_script(run, audit, truth, world, tmp_path):
    said = command("calibrate", run, "--labels", audit(), "--max-error", 0.15, "-o", tmp_path / "p.json").stdout
    assert "90% confidence" in " ".join(said.split())
    assert "at most 15% wrong" in command("apply", run, "--policy", tmp_path / "p.json").stdout
    table, policy = eojev.open_run(run).to_pandas(), eojev.Policy.load(tmp_path / "p.json")
    assert table["accepted"].mean() == policy.rules["colour"].coverage > 0.2
    assert (table["answer"] != table["id"].map(truth))[table["accepted"]].mean() < 0.15
    scene, model = world[0] / "scene.tif", ChannelModel()
    again = eojev.run(scene, TASK, model=model, out=tmp_path / "again", tile=8, policy=policy)
    assert again.table["accepted"].to_pylist() == table["accepted"].tolist()
    policy.check(model)
    by_the_answer = [policy.accepts("colour", each["answers"]["colour"]) for each in model.decide(model.requests[:900])]
    assert by_the_answer == list(table["probability"] >= policy.threshold("colour") - 1e-10)
    assert set(table["review_reason"][table["accepted"] != by_the_answer]) <= {reasons.UNFAMILIAR}
    assert ((rasterio.open(run / "colour.accepted.tif").read(1) != 255).ravel() == table["accepted"]).all()
    command("apply", run, "--remove", "policy")
    assert not (run / "colour.accepted.tif").exists()
    assert eojev.open_run(run).table["accepted"].null_count == 900


def test_too_few_labels_accept_nothing_and_say_how_many_more(run, audit):
    policy = eojev.calibrate(run, audit(15))
    assert "cannot certify" in str(policy)
    assert f"{policy.rules['colour'].more_labels:,} more" in str(policy)
    assert not any(eojev.apply(run, policy=policy).table["accepted"].to_pylist())


@pytest.mark.parametrize("judge", [eojev.calibrate, eojev.estimate])
def test_only_random_labels_certify_or_estimate(run, audit, judge):
    for draw in ("uncertain", "diverse"):
        with pytest.raises(DecisionError, match="biased"):
            judge(run, audit(900, draw), assume_random=True)
    with pytest.raises(DecisionError, match="--assume-random"):
        judge(run, audit(600, ""))
    assert judge(run, audit(600, ""), assume_random=True) == judge(run, audit(600))
    assert judge(run, audit(900, "")) == judge(run, audit(900))  # Every chip has a label.


def test_cant_tell_counts_against_a_threshold_and_as_a_class(run, truth, tmp_path):
    rows = [(id, label if at % 4 else "Can't tell", "random") for at, (id, label) in enumerate(truth.items())]
    labels = write_labels(tmp_path / "labels.csv", rows)
    assert not eojev.calibrate(run, labels, max_error=0.15).rules["colour"].certified
    assert eojev.evaluate(run, labels)["colour"]["cant_tell"] == 225
    assert eojev.estimate(run, labels)["colour"]["classes"]["can't tell"]["chips"]["estimate"] == pytest.approx(225)


def test_a_fixed_threshold_is_called_uncertified(run):
    policy = eojev.calibrate(run, threshold=0.8)
    table = eojev.apply(run, policy=policy).to_pandas()
    assert (table["accepted"] == (table["probability"] >= 0.8)).all()
    assert "uncertified" in str(policy)
    assert "uncertified" in rasterio.open(run / "colour.accepted.tif").tags()["POLICY"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": ChannelModel(fingerprint="other")}, "the model was"),
        ({"task": TASK | {"state": "Other."}}, "the state"),
        ({"task": TASK | {"questions": {"colour": COLOUR | {"instructions": "Hm?"}}}}, "wording of question 'colour'"),
        ({"range": "0,200"}, "the rendering"),
        ({"tile": 16}, "ground size: was 80 m, now 160 m"),
    ],
)
def test_a_policy_refuses_what_it_was_not_made_for(run, audit, world, tmp_path, change, message):
    settings = {"task": TASK, "model": ChannelModel(), "tile": 8} | change
    with pytest.raises(DecisionError, match=message):
        eojev.run(world[0] / "scene.tif", out=tmp_path / "new", policy=eojev.calibrate(run, audit()), **settings)


def test_a_script_cannot_use_a_policy_on_another_question(run, audit):
    policy = eojev.calibrate(run, audit())
    with pytest.raises(DecisionError, match="options differ"):
        policy.accepts("colour", {"type": "noul", "noul": 1.0})
    with pytest.raises(DecisionError, match="did you mean 'colour'"):
        policy.accepts("color", {})


def test_a_policy_file_is_versioned_and_replaces_no_other_file(run, audit, tmp_path):
    with pytest.raises(DecisionError, match="write to another"):
        command("calibrate", run, "--labels", audit(), "-o", run / "manifest.json")
    (tmp_path / "p.json").write_text(json.dumps(eojev.calibrate(run, audit()).model_dump() | {"version": 3}))
    with pytest.raises(DecisionError, match="version 3"):
        eojev.Policy.load(tmp_path / "p.json")


def test_estimate_gives_counts_and_areas_around_the_truth(run, audit, truth):
    found = json.loads(command("estimate", run, "--labels", audit(200), "--json").stdout)["colour"]
    for name, figures in found["classes"].items():
        assert figures["chips"]["low"] < list(truth.values()).count(name) < figures["chips"]["high"]
        assert np.allclose(list(figures["area_m2"].values()), 6400 * np.array(list(figures["chips"].values())))
    assert "area in ha" in command("estimate", run, "--labels", audit(200)).stdout


def test_an_unfinished_run_cannot_be_audited(world, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        eojev.run(world[0] / "scene.tif", TASK, model=Interrupted(), out=tmp_path, tile=8)
    for arguments in (["review", "--random", 5, "-o", tmp_path / "a.html"], ["calibrate"], ["estimate"]):
        with pytest.raises(DecisionError, match="needs the whole run"):
            command(*arguments, tmp_path)


def test_an_export_does_not_launder_biased_labels_or_answers(run, audit, tmp_path):
    results = eojev.apply(run, labels=audit(200, "uncertain"))
    for name in ("a.csv", "a.gpkg"):
        with pytest.raises(DecisionError, match="biased"):
            eojev.calibrate(run, results.export(tmp_path / name)[0], assume_random=True)
    with pytest.raises(DecisionError, match="no column of labels"):
        eojev.calibrate(run, results.to_pandas(wide=True)[["id", "colour", "colour_p_red"]])
