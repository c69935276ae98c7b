"""What the release 0.1.0 wrote. The files in `samples/version-1` never change; a new format version adds a folder."""

import contextlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import eojev
from d3_runtime import DecisionError
from d3_runtime.checkpoints.checkpoint import Checkpoint
from eojev.core.features import TEXTURE
from eojev.training.folder import TrainingFolder
from tests.store.samples.jobs import HEADS, ONE_QUESTION, TRAINING, EveryFeature, runs

SAMPLES = Path(__file__).with_name("samples") / "version-1"
RUNS = runs(SAMPLES)
UNFINISHED = [name for name in RUNS if name.startswith("unfinished")]


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(SAMPLES / "runs" / name, tmp_path / name)


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_frame(table):
    frame = table.to_pandas()
    spread = pd.DataFrame([[] if each is None else list(each) for each in frame.pop("probabilities")])
    return frame.join(spread)


def assert_same(table, expected):
    """Every column that `expected` has: texts, digests and geometry exactly, and numbers nearly."""
    expected = pq.read_table(expected) if isinstance(expected, Path) else expected
    table = table.select(expected.column_names)
    pd.testing.assert_frame_equal(as_frame(table), as_frame(expected), rtol=1e-6, atol=1e-9)


def inner(table):
    """Without the chips at a scene's edge, which that release padded with black."""
    table = pq.read_table(table) if isinstance(table, Path) else table
    is_cut = pc.and_(table["scene"].is_valid(), pc.less(table["valid_fraction"], 1))
    return table.filter(pc.invert(is_cut.fill_null(False)))


def flat(figures, path=()):
    if not isinstance(figures, dict):
        return {path: figures}
    return {place: value for key, inner in figures.items() for place, value in flat(inner, (*path, key)).items()}


@pytest.mark.parametrize("name", RUNS)
def test_reading_a_run_changes_no_file(name, copy_of, tmp_path):
    run = copy_of(name)
    before = content_of(run)
    results = eojev.open_run(run)
    results.export(tmp_path / "table.csv")
    assert results.parts.features.sizes
    assert content_of(run) == before


def test_a_run_under_a_head_a_policy_and_labels_is_rebuilt_from_its_parts(copy_of):
    run = copy_of("views")
    (run / "results.parquet").unlink()
    results = eojev.open_run(run)
    assert_same(results.table, SAMPLES / "runs/views/results.parquet")
    assert any(results.table["accepted"].to_pylist())
    assert_same(eojev.apply(run, remove=["head", "policy", "labels"]).table, SAMPLES / "expected/views.parquet")


def test_a_stored_run_gives_the_figures_that_it_gave(copy_of):
    results = eojev.open_run(copy_of("views"))
    figures = {"evaluate": eojev.evaluate(results), "estimate": eojev.estimate(results), "policy": str(results.policy)}
    figures["policy"], advice = figures["policy"].rsplit("\n", 1)
    assert "run `eojev calibrate` again" in advice
    assert "carried over and unaudited" in results.promise("colour")
    assert flat(figures) == pytest.approx(flat(json.loads((SAMPLES / "expected/figures.json").read_text())))


@pytest.mark.parametrize("head", HEADS)
def test_a_head_on_each_kind_of_feature_answers_as_it_did(head, copy_of, tmp_path):
    run, file = HEADS[head][0], SAMPLES / "heads" / f"{head}.safetensors"
    expected = pq.read_table(SAMPLES / "expected" / f"head-{head}.parquet")
    assert_same(eojev.apply(copy_of(run), head=file, remove=["policy", "labels"]).table, expected)
    eojev.Head.load(file).save(saved_again := tmp_path / "head.safetensors")
    new = eojev.run(**RUNS[run], model=EveryFeature(), out=tmp_path / "new", head=saved_again).table
    assert_same(inner(new), inner(expected))
    assert new["digest"] == expected["digest"]


def test_teaching_on_stored_features_gives_the_stored_head(copy_of):
    stored = eojev.Head.load(SAMPLES / "heads/own-answers.safetensors")
    labels = pd.read_csv(SAMPLES / "labels.csv")[::3]
    again = eojev.teach(copy_of("views"), labels, features=HEADS["own-answers"][1])
    assert again.description.features == stored.description.features
    for name, head in stored.questions.items():
        assert again.description.lessons[name].scores == pytest.approx(stored.description.lessons[name].scores, 1e-4)
        assert again.questions[name].weight == pytest.approx(head.weight, rel=1e-3, abs=1e-6)
        assert list(again.trained_on(name)) == list(stored.trained_on(name))


def test_a_stored_policy_and_label_file_fit_a_new_run(tmp_path):
    files = {"head": SAMPLES / "heads/own-answers.safetensors", "policy": SAMPLES / "policy.json"}
    new = eojev.run(**RUNS["views"], model=EveryFeature(), out=tmp_path, **files)
    labelled, expected = eojev.apply(new, labels=SAMPLES / "labels.csv").table, SAMPLES / "runs/views/results.parquet"
    assert_same(inner(labelled), inner(expected))
    assert labelled["label"] == pq.read_table(expected)["label"]


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes_and_asks_nothing_twice(name, copy_of, tmp_path):
    run, expected = copy_of(name), SAMPLES / "expected" / f"{name}.parquet"
    old_parts = content_of(run / "parts")
    resuming, starting = EveryFeature(), EveryFeature()
    resumed = eojev.run(**RUNS[name], model=resuming, out=run)
    afresh = eojev.run(**RUNS[name], model=starting, out=tmp_path / "afresh")
    assert_same(inner(resumed.table), inner(expected))
    assert_same(resumed.table, afresh.table.drop_columns(["chip_metres", "review_reason"]))
    assert 0 < resuming.questions_asked < starting.questions_asked
    assert json.loads((run / "manifest.json").read_text())["version"] == 2
    assert all(
        path.read_bytes() == old_parts[path] for path in old_parts if path.suffix == ".parquet" and "-" in path.name
    )
    mixed, new = (each.parts.features for each in (resumed, afresh))
    chips = resumed.table["chip"].unique().to_numpy()
    assert mixed.sizes == new.sizes
    in_both = {spec: size for spec, size in new.sizes.items() if spec != TEXTURE}  # Version 1 stored none.
    assert (mixed.gather(in_both, chips).joined(in_both) == new.gather(in_both, chips).joined(in_both)).all()


def test_a_finished_run_computes_just_its_edge_chips_again_and_only_once(copy_of):
    run = copy_of("views")
    before = eojev.open_run(run).table
    with pytest.raises(KeyboardInterrupt):
        eojev.run(**RUNS["views"], model=(first := EveryFeature(calls_left=2)), out=run)
    assert eojev.open_run(run).chips_done == 36
    after = eojev.run(**RUNS["views"], model=(second := EveryFeature()), out=run).table
    assert first.questions_asked > 0
    assert first.questions_asked + second.questions_asked == len(before) - len(inner(before)) == 6 * 3
    assert_same(inner(after), inner(before).drop_columns(["review_reason", "guarantee"]))
    assert after.select(["label", "geometry", "area_m2"]) == before.select(["label", "geometry", "area_m2"])
    assert after["probabilities"] != before["probabilities"]
    assert eojev.run(**RUNS["views"], model=EveryFeature(calls_left=0), out=run).manifest.edge_fill == "ground"


def test_a_stored_cascade_refuses_another_policy(copy_of):
    policy = eojev.Policy.load(SAMPLES / "fast-policy.json")
    looser = policy.rules["colour"].model_copy(update={"threshold": 0.1})
    arguments = RUNS["unfinished-cascade"] | {"policy": policy.model_copy(update={"rules": {"colour": looser}})}
    with pytest.raises(DecisionError, match="its policy has changed"):
        eojev.run(**arguments, model=EveryFeature(), out=copy_of("unfinished-cascade"))


def test_the_chips_of_a_stored_run_can_be_reviewed(copy_of, tmp_path):
    source = RUNS["views"]["source"]
    assert eojev.review(copy_of("views"), tmp_path / "a.html", random=36, question="level", source=source) == 36


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_of_an_upgrade_loses_nothing(tmp_path, monkeypatch):
    """Files change only by a rename or a deletion, so a kill before each of those covers every state."""
    monkeypatch.setattr("eojev.jobs.applying.write_run_outputs", lambda _: None)
    steps_left = 0

    def until_killed(change):
        def step(*arguments, **options):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:  # and from then on, so that nothing is tidied up either
                raise Killed
            return change(*arguments, **options)

        return step

    for steps in range(100):
        run, steps_left = shutil.copytree(SAMPLES / "runs/views", tmp_path / str(steps)), steps
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(Path, "replace", until_killed(Path.replace))
            patch.setattr(Path, "unlink", until_killed(Path.unlink))
            eojev.apply(run)
        assert_same(eojev.open_run(run).table, SAMPLES / "runs/views/results.parquet")
        if steps_left >= 0:
            break
    assert steps > 8
    assert json.loads((run / "parts/policy.json").read_text())["version"] == 2


def test_a_stored_training_resumes_to_the_scores_that_it_would_have_had(checkpoint, tmp_path, monkeypatch):
    folder = TrainingFolder(tmp_path)
    folder.state_file.parent.mkdir()
    shutil.copy(SAMPLES / "training-state.safetensors", folder.state_file)
    saved = folder.saved()
    assert saved.step == 2
    # The same seed gives the last digits of random weights differently on different processors.
    monkeypatch.setattr(Checkpoint, "fingerprint", lambda _: saved.data.model.fingerprint)
    expected = json.loads((SAMPLES / "expected/training.json").read_text())
    scene = SAMPLES / "inputs/scene.tif"
    history = eojev.adapt(scene, ONE_QUESTION, model=checkpoint, labels=expected["labels"], out=tmp_path, **TRAINING)
    assert history == [pytest.approx(entry, abs=1e-4) for entry in expected["history"]]
