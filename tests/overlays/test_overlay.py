import shutil
from dataclasses import replace

import numpy as np
import pytest

import eojev
from d3_runtime import FEATURE_TAPS, DecisionError
from eojev.fitting.heads import fit
from eojev.labels.reading import read_labels
from eojev.overlays.view import overlay
from tests.support.models import TASK, ChannelModel


def test_fit_and_overlay_need_no_folder_and_equal_teach_and_apply(run, truth):
    view = eojev.open_run(run).in_memory()
    some = dict(list(truth.items())[::9])
    taught = eojev.teach(run, some)
    policy = eojev.calibrate(eojev.apply(run, head=taught), threshold=0.7)
    applied = eojev.apply(run, policy=policy, labels=some)
    untouched = view.table
    shutil.rmtree(run)

    labels = read_labels(some, view)
    head = fit(view, labels)
    overlaid = overlay(view, head, policy, labels)
    assert head.fingerprint == taught.fingerprint
    assert overlaid.table.equals(applied.table)
    assert overlay(overlaid, None, None, labels[:0]).table.equals(untouched)
    assert view.table is untouched
    assert not run.exists()


def test_a_head_gives_what_a_plain_product_of_its_tensors_gives(run, truth):
    view = eojev.open_run(run)
    head = eojev.teach(view, truth, features=["last", "colour"], per_class=20)
    tensors = head.questions["colour"]
    x = view.parts.features.gather(head.features, np.arange(900)).joined(head.features)
    x[::7, 3] = np.nan
    logits = np.nan_to_num(x - tensors.mean) @ tensors.weight + tensors.bias
    assert tensors.outputs(x.copy()) == pytest.approx(logits)
    answers = np.array(overlay(view, head, None, view.labels).table["probabilities"].to_pylist())
    assert answers[1::7] == pytest.approx((np.exp(logits) / np.exp(logits).sum(1, keepdims=True))[1::7])


def test_a_head_is_bound_to_the_features_that_it_reads(run, truth, world, tmp_path, monkeypatch):
    heads = {name: eojev.teach(run, truth, features=[name], per_class=5) for name in ("colour", "early")}
    settings = {"source": world[0] / "scene.tif", "task": TASK, "tile": 8}
    other = ChannelModel(fingerprint="other")
    elsewhere = eojev.run(**settings, model=other, head=heads["colour"], out=tmp_path / "colour")
    assert elsewhere.table["probability"] == eojev.apply(run, head=heads["colour"]).table["probability"]
    with pytest.raises(DecisionError, match=r"the model was channels \(channels-1\)"):
        eojev.run(**settings, model=other, head=heads["early"], out=tmp_path / "early")
    monkeypatch.setitem(FEATURE_TAPS, "early", replace(FEATURE_TAPS["early"], layers=(6,)))
    with pytest.raises(DecisionError, match=r"the feature early: was .* layers \[4\]', now .* layers \[6\]"):
        eojev.run(**settings, model=ChannelModel(), head=heads["early"], out=tmp_path / "early")
