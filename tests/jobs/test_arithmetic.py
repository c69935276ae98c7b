"""Runs, heads and policies record their arithmetic, and later runs follow it."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest

import eojev
from d3_runtime import Arithmetic, DecisionError
from d3_runtime.local import placement
from tests.support.commands import command
from tests.support.models import COLOUR, TASK
from tests.support.scenes import patchwork, write_labels, write_raster

FLOAT32, BFLOAT16 = Arithmetic("float32"), Arithmetic("bfloat16")


@pytest.fixture(autouse=True)
def a_cpu_with_bfloat16_units(monkeypatch):
    monkeypatch.setattr(placement, "has_bfloat16_units", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", patchwork(np.eye(3)[np.arange(12).reshape(3, 4) % 3] * 200 + 20))


@pytest.fixture
def run(scene, checkpoint, tmp_path):
    def run(name, model=checkpoint, task=TASK, **options):
        return eojev.run(scene, task, model=model, out=tmp_path / name, tile=8, **options)

    return run


def probabilities(results):
    return np.array(results.table["probabilities"].to_pylist())


def interrupt(results, *, without_record=False):
    """As if the run had stopped before its first part and, if need be, as 0.1.0 wrote it."""
    for path in [*results.path.glob("parts/rows-*"), *results.path.glob("parts/features-*")]:
        path.unlink()
    if without_record:
        drop_record(results)


def drop_record(results):
    manifest = json.loads((results.path / "manifest.json").read_text())
    del manifest["model"]["arithmetic"]
    (results.path / "manifest.json").write_text(json.dumps(manifest))


def without_arithmetic(record):
    stored = record.model_dump()
    stored["binding"]["model"]["arithmetic"] = None
    return type(record).model_validate(stored)


def taught(results, tmp_path):
    ids = results.table["id"].unique().to_pylist()
    rows = [(id_, COLOUR["criteria"][number % 3], "") for number, id_ in enumerate(ids)]
    return eojev.teach(results, labels=write_labels(tmp_path / "labels.csv", rows), features=["last"])


@pytest.mark.parametrize("without_record", [False, True])
@pytest.mark.parametrize("loaded", [False, True])
def test_a_resumed_run_keeps_its_arithmetic(run, checkpoint, without_record, loaded):
    first = run("run", dtype="float32")
    exact, default = probabilities(first), run("other")
    assert (first.manifest.model.arithmetic, default.manifest.model.arithmetic) == (FLOAT32, BFLOAT16)
    assert np.abs(probabilities(default) - exact).max() > 1e-4
    interrupt(first, without_record=without_record)
    model = eojev.load(checkpoint) if loaded else checkpoint
    resumed = run("run", model)
    assert resumed.manifest.model.arithmetic == FLOAT32
    np.testing.assert_array_equal(probabilities(resumed), exact)
    assert not loaded or model.arithmetic == BFLOAT16


def test_a_run_is_never_resumed_in_another_arithmetic(run, checkpoint):
    first = run("run", dtype="float32")
    for options in ({"dtype": "bfloat16"}, {"model": eojev.load(checkpoint, dtype="bfloat16")}, {"quantize": "int8"}):
        with pytest.raises(DecisionError, match="the arithmetic: was float32, now "):
            run("run", **options)
    interrupt(first, without_record=True)
    with pytest.raises(DecisionError, match="--quantize: was not set"):
        run("run", quantize="int8")


def test_int8_is_followed_aloud(run, scene, checkpoint, tmp_path, caplog):
    (task := tmp_path / "task.json").write_text(json.dumps(TASK))
    command("run", scene, "-t", task, "-m", checkpoint, "--tile", 8, "-o", tmp_path / "run", "--quantize", "int8")
    with caplog.at_level(logging.WARNING):
        assert run("run").manifest.model.arithmetic == Arithmetic("bfloat16", "int8")
    assert "bfloat16 with int8 weights, as for the run so far" in caplog.text


def test_heads_and_policies_bring_their_arithmetic(run, checkpoint, tmp_path):
    first = run("first", dtype="float32")
    taught(first, tmp_path).save(head := tmp_path / "head.safetensors")
    eojev.calibrate(first, threshold=0.5).save(policy := tmp_path / "policy.json")
    assert run("head", head=head).manifest.model.arithmetic == FLOAT32
    assert run("policy", policy=policy).manifest.model.arithmetic == FLOAT32
    on_colours = eojev.teach(first, tmp_path / "labels.csv", features=["colour"])
    assert run("head on colours", head=on_colours).manifest.model.arithmetic == BFLOAT16
    assert run("head, told", head=head, dtype="bfloat16").manifest.model.arithmetic == BFLOAT16

    refusal = "the arithmetic: was float32, now bfloat16"
    with pytest.raises(DecisionError, match=refusal):
        run("policy, told", policy=policy, dtype="bfloat16")
    with pytest.raises(DecisionError, match=refusal):
        eojev.apply(run("default"), policy=policy)
    with pytest.raises(DecisionError, match=refusal):
        eojev.Policy.load(policy).check(eojev.load(checkpoint))


def test_heads_and_policies_without_a_record_get_the_old_default(run, tmp_path, caplog):
    first = run("first", dtype="float32")
    head, policy = taught(first, tmp_path), eojev.calibrate(first, threshold=0.5)
    head = replace(head, description=without_arithmetic(head.description))
    policy = without_arithmetic(policy)
    assert run("head", head=head).manifest.model.arithmetic == FLOAT32
    assert run("policy", policy=policy).manifest.model.arithmetic == FLOAT32
    assert "does not say" not in caplog.text
    eojev.apply(run("default"), policy=policy)
    assert "does not say what it was certified in, and these answers are in bfloat16" in caplog.text


def test_finished_chips_without_a_record_are_not_given_one(run):
    drop_record(run("run", dtype="float32"))
    assert run("run", dtype="bfloat16").manifest.model.arithmetic is None


def test_questions_that_affect_each_other_are_asked_and_certified_together(run, ultra, tmp_path):
    task = TASK | {"questions": {"colour": COLOUR, "wet": {"type": "noul", "instructions": "Wet?"}}}
    plain = run("plain", ultra, task)
    with_head = run("head", ultra, task, head=taught(plain, tmp_path))

    def wet(results):
        return list(results.to_pandas().query("question == 'wet'")["probability"])

    assert wet(with_head) == pytest.approx(wet(plain), abs=1e-5)
    policy = eojev.calibrate(run("alone", ultra), threshold=0.5)
    with pytest.raises(DecisionError, match="the questions asked together"):
        eojev.apply(plain, policy=policy)
