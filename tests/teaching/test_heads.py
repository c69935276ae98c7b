import json
import shutil

import numpy as np
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.models import ChannelModel
from tests.support.scenes import patchwork, write_labels, write_raster

WAY = {"type": "choice", "instructions": "Which way do the stripes run?", "criteria": ["across", "down", "round"]}
TASK = {"state": "Stripes.", "questions": {"way": WAY}}
SIDE = 16


def stored_features(results):
    return {spec.name for spec in results.parts.features.sizes}


def striped(path, seed):
    rng = np.random.default_rng(seed)
    ways = rng.integers(2, size=(SIDE, SIDE))
    write_raster(path, patchwork(rng.integers(60, 255, (SIDE, SIDE, 3)), stripes=ways, seed=seed))
    return {f"r{row}_c{col}": WAY["criteria"][way] for (row, col), way in np.ndenumerate(ways)}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesson")
    truth = striped(folder / "a.tif", 0)
    results = eojev.run(folder / "a.tif", TASK, model=ChannelModel(), out=folder / "run", tile=8)
    return folder, truth, eojev.teach(results, truth, per_class=10)


@pytest.fixture
def run(lesson, tmp_path):
    return shutil.copytree(lesson[0] / "run", tmp_path / "run")


def test_a_head_learns_what_neither_the_model_nor_colours_know(lesson, run, tmp_path):
    _, truth, _ = lesson
    labels = write_labels(tmp_path / "l.csv", list(truth.items())[::12], ("id", "way"))
    assert "the model, untaught" in command("teach", run, "--labels", labels, "-o", tmp_path / "h.safetensors").stdout
    taught = eojev.Head.load(tmp_path / "h.safetensors").description.lessons["way"]
    assert taught.scores["head"] == 1
    assert max(taught.scores["zero_shot"], taught.scores["colour"]) < 0.8
    assert taught.unlabelled_options == ["round"]
    before = eojev.open_run(run).table
    command("apply", run, "--head", tmp_path / "h.safetensors")
    after = eojev.open_run(run).to_pandas()
    assert after["answer"].tolist() == list(truth.values())
    assert set(after["answered_by"]) == {"head"}
    assert eojev.apply(run, remove=["head"]).table.equals(before)


def test_training_chips_never_judge_the_head_even_under_other_ids(lesson, run, tmp_path):
    folder, truth, head = lesson
    results = eojev.apply(run, head=head)
    assert {key: eojev.evaluate(results, truth)["way"][key] for key in ("labels", "trained_on")} == {
        "labels": 236,
        "trained_on": 20,
    }
    assert eojev.calibrate(results, truth).rules["way"].labels == 236
    assert eojev.estimate(results, truth)["way"]["classes"]["down"]["chips"]["estimate"] == list(truth.values()).count(
        "down"
    )
    scenes = [shutil.copy(folder / "a.tif", tmp_path / name) for name in ("b.tif", "c.tif")]
    copies = eojev.run(scenes, TASK, model=ChannelModel(), out=tmp_path / "copies", tile=8, head=head)
    assert eojev.evaluate(copies, {f"b/{id}": label for id, label in truth.items()})["way"]["trained_on"] == 20


def test_an_audit_is_kept_for_certifying(lesson, run):
    labels = {
        id: {"way": way, "draw": "random" if at % 8 else "diverse"} for at, (id, way) in enumerate(lesson[1].items())
    }
    assert eojev.teach(run, labels).description.lessons["way"].labels == 32
    assert eojev.teach(run, labels, use_audit=True).description.lessons["way"].labels == 256


def test_one_label_a_class_teaches_and_one_class_does_not(lesson, run):
    head = eojev.teach(run, lesson[1], per_class=1)
    assert head.description.lessons["way"].scores["head"] is None
    assert eojev.evaluate(eojev.apply(run, head=head), lesson[1])["way"]["accuracy"] == 1
    with pytest.raises(DecisionError, match="enough labels"):
        eojev.teach(run, {"r0_c0": "down", "r0_c1": "down"})


def test_another_head_clears_accepted_and_refuses_the_old_policy(lesson, run):
    _, truth, head = lesson
    policy = eojev.calibrate(eojev.apply(run, head=head), truth)
    assert any(eojev.apply(run, policy=policy).table["accepted"].to_pylist())
    assert any(eojev.apply(run, head=head).table["accepted"].to_pylist())
    assert eojev.apply(run, head=eojev.teach(run, truth, per_class=3)).table["accepted"].null_count == 256
    with pytest.raises(DecisionError, match=f"came from the head {head.fingerprint}"):
        eojev.apply(run, policy=policy)
    with pytest.raises(DecisionError, match="a head's scores"):
        policy.accepts("way", {})


def test_run_with_a_head_computes_only_what_it_needs(lesson, tmp_path):
    truth, model = striped(tmp_path / "b.tif", 1), ChannelModel()
    results = eojev.run(tmp_path / "b.tif", TASK, model=model, out=tmp_path / "new", tile=8, head=lesson[2])
    assert results.table["answer"].to_pylist() == list(truth.values())
    assert model.calls == 0
    with pytest.raises(DecisionError, match="was 'vision features', now \"the model's answers to way\""):
        eojev.run(tmp_path / "b.tif", TASK, model=model, out=tmp_path / "new", tile=8)


def test_the_fast_pass_has_no_answers_until_it_is_taught(lesson, run, tmp_path):
    folder, truth, _ = lesson
    results = eojev.run(folder / "a.tif", TASK, model=ChannelModel(), out=tmp_path / "fast", tile=8, fast=True)
    assert stored_features(results) == {"colour", "texture", "fast"}
    assert results.table["probability"].null_count == 256
    head = eojev.teach(results, truth, per_class=5)
    assert eojev.apply(results, head=head).table["answer"].to_pylist() == list(truth.values())
    with pytest.raises(DecisionError, match="reads the features fast"):
        eojev.apply(run, head=head)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": ChannelModel(fingerprint="other")}, "the model was"),
        (
            {"task": TASK | {"questions": {"way": WAY | {"criteria": ["down", "across", "round"]}}}},
            "options of question",
        ),
        ({"task": TASK | {"questions": {"other": WAY}}}, "'way' is missing"),
        ({"bands": "3,2,1"}, "the rendering"),
    ],
)
def test_a_head_is_refused_elsewhere(lesson, tmp_path, change, message):
    settings = {"task": TASK, "model": ChannelModel(), "tile": 8} | change
    with pytest.raises(DecisionError, match=message):
        eojev.run(lesson[0] / "a.tif", out=tmp_path / "new", head=lesson[2], **settings)


def test_a_cascade_asks_the_model_only_about_what_the_policy_rejects(lesson, run, tmp_path):
    folder, _, head = lesson
    taught = eojev.apply(run, head=head)
    policy = eojev.calibrate(taught, threshold=float(np.median(taught.table["probability"])))
    expected, plain = eojev.apply(run, policy=policy).to_pandas(), eojev.open_run(folder / "run").to_pandas()
    first, second = ChannelModel(), ChannelModel(fingerprint="second")
    settings = {"model": first, "out": tmp_path / "cascade", "tile": 8, "head": head, "policy": policy}
    table, sure = eojev.run(folder / "a.tif", TASK, escalate=second, **settings).to_pandas(), expected["accepted"]
    assert (first.calls, len(second.requests)) == (0, (~sure).sum())
    assert (table["accepted"] == sure).all()
    assert (table["answered_by"] == np.where(sure, "head", "channels")).all()
    assert np.allclose(table["probability"], np.where(sure, expected["probability"], plain["probability"]))
    with pytest.raises(DecisionError, match="--escalate, or the model"):
        eojev.run(folder / "a.tif", TASK, escalate=True, **settings)
    with pytest.raises(DecisionError, match="mixes two kinds"):
        eojev.calibrate(tmp_path / "cascade", threshold=0.5)


def test_a_d3_run_stores_the_features_that_a_vision_pass_alone_gives(model, lesson, tmp_path):
    labels = {"r0_c0": "down", "r0_c1": "across"}
    full = eojev.run(lesson[0] / "a.tif", TASK, model=model, out=tmp_path / "full", tile=64)
    assert stored_features(full) == {"colour", "texture", "early", "last", "hidden:way"}
    for features, asked in (("early", ()), ("hidden", ("way",))):
        head = eojev.teach(full, labels, features=[features])
        model.forget()
        alone = eojev.run(lesson[0] / "a.tif", TASK, model=model, out=tmp_path / features, tile=64, head=head)
        assert alone.manifest.plan.asked == asked
        assert np.allclose(alone.table["probability"], eojev.apply(full, head=head).table["probability"], atol=1e-3)


def test_a_head_and_its_policy_leave_rows_with_another_wording_alone(tmp_path):
    rows = []
    for number in range(12):
        write_raster(
            tmp_path / f"{number}.tif", patchwork(np.full((1, 1, 3), 100 + number), stripes=np.array([[number % 2]]))
        )
        question = WAY | ({"instructions": "Which way do they not run?"} if number >= 10 else {})
        rows.append(
            {
                "images": [f"{number}.tif"],
                "questions": {"way": question},
                "answer": {"way": WAY["criteria"][number % 2]},
            }
        )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    results = eojev.run(tmp_path / "rows.jsonl", model=ChannelModel(), out=tmp_path / "run")
    results = eojev.apply(results, head=eojev.teach(results, per_class=3))
    table = eojev.apply(results, policy=eojev.calibrate(results, threshold=0)).table
    assert table["answered_by"].to_pylist() == ["head"] * 10 + ["channels"] * 2
    assert table["accepted"].to_pylist() == [True] * 10 + [None] * 2


def test_the_fast_pass_of_a_d3_checkpoint_teaches_a_head_without_the_language_model(
    model, lesson, tmp_path, monkeypatch
):
    folder, truth, _ = lesson
    monkeypatch.setattr(model.network.language_model, "forward", None)
    results = eojev.run(folder / "a.tif", TASK, model=model, out=tmp_path, tile=8, fast=True)
    assert stored_features(results) == {"colour", "texture", "fast"}
    taught = eojev.apply(results, head=eojev.teach(results, truth, features=["fast"], per_class=30))
    assert eojev.evaluate(taught, truth)["way"]["accuracy"] > 0.9
