"""Runs, heads and policies on a vision encoder or an image-text model."""

import shutil

import numpy as np
import pytest
from PIL import Image

import d3_runtime
import eojev
from d3_runtime import DecisionError, DownloadError
from eojev.asking import models
from eojev.jobs import runner
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import ground, patchwork, write_raster
from tests.support.towers import write_encoder

COLOURS = np.random.default_rng(0).integers(10, 255, (10, 10, 3))
TRUTH = {f"r{row}_c{col}": COLOUR["criteria"][best] for (row, col), best in np.ndenumerate(COLOURS.argmax(2))}
BRIGHT = {"type": "noul", "instructions": "Is it bright?"}


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(models, "open_model", lambda name, **_: pytest.fail(f"{name} was loaded"))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("encoded") / "scene.tif", patchwork(COLOURS))


@pytest.fixture(scope="module")
def taught(scene, encoder):
    results = eojev.run(scene, TASK, encoder=encoder, dtype="bfloat16", out=scene.with_name("run"), tile=8)
    head = eojev.teach(results, TRUTH, features=["fast"], per_class=15)
    head.save(scene.with_name("head.safetensors"))
    return eojev.apply(results, head=head)


def test_the_fast_pass_loads_the_default_encoder_and_no_model(scene, encoder, no_model, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "DEFAULT_ENCODER", str(encoder))
    assert "100 ok" in command("run", scene, "-t", "landcover", "--tile", 8, "--fast", "-o", tmp_path).stdout
    results = eojev.open_run(tmp_path)
    assert (results.manifest.model, results.manifest.encoder.name) == (None, "encoder")
    assert results.parts.features.sizes[results.manifest.encoder.spec] == 96


def test_larger_chips_get_a_larger_input(encoder, tmp_path):
    images = [Image.fromarray(ground(side, side).transpose(1, 2, 0)) for side in (200, 210, 20)]
    assert eojev.run(images, TASK, encoder=encoder, out=tmp_path).manifest.encoder.tap.input_size == 40


def test_a_head_brings_its_encoder_in_its_arithmetic_everywhere(scene, taught, no_model, tmp_path):
    policy = eojev.calibrate(taught, threshold=0.6)
    again = eojev.run(scene, TASK, head=scene.with_name("head.safetensors"), policy=policy, out=tmp_path, tile=8)
    assert again.manifest.encoder == taught.manifest.encoder
    assert again.table["probabilities"].equals(taught.table["probabilities"])
    assert np.mean(again.table["answer"].to_numpy() == list(TRUTH.values())) > 0.8

    model = eojev.load(head=taught.head, policy=policy)
    answer = model.system_one(images=patchwork(COLOURS)[:, :8, :8].astype(np.uint8))["answers"]["colour"]
    assert list(answer["probabilities"].values()) == pytest.approx(taught.table["probabilities"][0].as_py(), abs=0.02)
    with pytest.raises(DecisionError, match=r"'bright' .* no decision model is loaded"):
        model.system_one("", {"bright": BRIGHT}, eojev.sample())
    assert eojev.run(scene, TASK, model=model, out=tmp_path / "../loaded", tile=8).counts() == again.counts()
    with pytest.raises(DecisionError, match="the encoder's arithmetic"):
        eojev.run(scene, TASK, head=taught.head, policy=policy, dtype="float32", out=tmp_path / "../exact", tile=8)


def test_a_head_that_chose_colours_loads_nothing(scene, taught, no_model, tmp_path):
    head = eojev.teach(taught, TRUTH, features=["colour"])
    results = eojev.run(scene, TASK, head=head, out=tmp_path, tile=8)
    assert not any(results.manifest.models)
    assert results.distinct("answered_by", "colour") == {"head": 100}
    assert eojev.load(head=head).system_one(images=eojev.sample())["answers"]["colour"]["answered_by"] == "head"


def test_a_model_answers_what_the_head_does_not(scene, taught, tmp_path):
    model, task = ChannelModel(), TASK | {"questions": {"colour": COLOUR, "bright": BRIGHT}}
    results = eojev.run(scene, task, model=model, head=taught.head, out=tmp_path / "both", tile=8)
    assert results.distinct("answered_by", "colour") == {"head": 100}
    assert results.distinct("answered_by", "bright") == {"channels": 100}

    model, policy = ChannelModel(), eojev.calibrate(taught, threshold=float(np.median(taught.table["probability"])))
    results = eojev.run(
        scene, TASK, model=model, head=taught.head, policy=policy, escalate=True, out=tmp_path / "cascade", tile=8
    )
    assert results.distinct("answered_by", "colour") == {"head": 50, "channels": len(model.requests)}


def test_another_encoder_is_refused_and_a_moved_one_is_not(scene, taught, encoder, tmp_path):
    other, moved = write_encoder(tmp_path / "other", "resnet"), shutil.copytree(encoder, tmp_path / "moved")
    for attempt in (
        lambda: eojev.run(scene, TASK, head=taught.head, encoder=other, out=tmp_path / "new", tile=8),
        lambda: eojev.run(scene, TASK, encoder=other, out=taught.path, tile=8),
        lambda: eojev.run(scene, TASK, model=ChannelModel(), fast=True, out=taught.path, tile=8),
        lambda: eojev.load(head=taught.head, encoder=other),
    ):
        with pytest.raises(DecisionError, match=r"the encoder:? was"):
            attempt()
    assert (
        eojev.run(scene, TASK, head=taught.head, encoder=moved, out=tmp_path / "new", tile=8).counts()
        == taught.counts()
    )


def test_a_run_or_a_head_on_the_default_models_tower_goes_on_with_it(scene, monkeypatch, tmp_path):
    monkeypatch.setattr(models, "open_model", lambda *_, **__: ChannelModel())
    head = eojev.teach(
        eojev.run(scene, TASK, model="x", fast=True, out=tmp_path / "a", tile=8), TRUTH, features=["fast"]
    )
    assert eojev.run(scene, TASK, fast=True, out=tmp_path / "a", tile=8).manifest.encoder is None
    assert eojev.run(scene, TASK, fast=True, head=head, out=tmp_path / "b", tile=8).manifest.encoder is None


def test_an_image_text_model_refuses_a_run_at_once_but_serves_a_head_for_any_question(scene, matcher, tmp_path):
    model, task = eojev.load(matcher, device="cpu"), {"questions": {"bright": BRIGHT}}
    with pytest.raises(DecisionError, match="is a noul"):
        eojev.run(scene, task, model=model, out=tmp_path / "refused", tile=8)
    with pytest.raises(DecisionError, match="is a number"):
        number = {"type": "number", "instructions": "How tall?", "edges": [0, 10, 20]}
        eojev.run(scene, {"questions": {"height": number}}, model=model, out=tmp_path / "refused", tile=8)
    with pytest.raises(DecisionError, match="a pair"):
        eojev.run({"pre": scene, "post": scene}, TASK, model=model, out=tmp_path / "refused", tile=8)
    results = eojev.run(scene, task, model=model, fast=True, out=tmp_path / "run", tile=8)
    head = eojev.teach(
        results, dict(zip(TRUTH, map(bool, COLOURS.mean(2).ravel() > 130), strict=True)), features=["model"]
    )
    assert list(head.description.lessons["bright"].features) == ["embedding"]
    answers = eojev.load(matcher, head=head).system_one(images=np.full((8, 8, 3), 240, np.uint8))["answers"]
    assert answers["bright"]["answered_by"] == "head"
    assert sum(eojev.run(scene, task, model=model, head=head, out=tmp_path / "next", tile=8).counts().values()) == 100


def test_a_failed_download_names_its_model_and_nothing_stands_in(scene, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise OSError("the network is down")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(DownloadError, match=r"^cannot download facebook/dinov2-small: the network is down$"):
        eojev.run(scene, TASK, fast=True, out=tmp_path, tile=8)
    with pytest.raises(d3_runtime.DownloadError, match=r"^cannot download google/siglip2-base-patch16-224: the net"):
        eojev.load("quick")
