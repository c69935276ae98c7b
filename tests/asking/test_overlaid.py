"""Scripts, the pipeline and the server give the verdicts that a run gives."""

from pathlib import Path

import numpy as np
import pytest
from affine import Affine

import eojev
from d3_runtime import DecisionError, distribution
from eojev.asking import models
from eojev.overlays import reasons, statements
from tests.support.landscape import (
    frame,
    in_an_empty_folder,  # noqa: F401 (a fixture)
    label_file,
    layout,
    paint,
    run,
    scene_run,
    sound_policy,
    truth_of,
)
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import NORTH_UP, write_raster
from tests.support.serving import body, post, start  # noqa: F401 (a fixture)

GRID = layout("RGB", 9, 9)
OTHER = {"type": "noul", "instructions": "Is it bright?"}


@pytest.fixture
def model(monkeypatch):
    model = ChannelModel()
    monkeypatch.setattr(models, "open_model", lambda *_, **__: model)
    return model


def head_and_policy(features, **options):
    head = eojev.teach(scene_run("taught", GRID, **options), truth_of(GRID), features=features)
    audited = scene_run("audited", GRID, seed=1, head=head, **options)
    return {"head": head, "policy": eojev.calibrate(audited, label_file(truth_of(GRID)))}


def chip_file(letter, metres=10, seed=5):
    transform = NORTH_UP @ Affine.scale(metres / 10)
    return write_raster(Path(f"chips/{letter}{metres}-{seed}.tif"), paint([[letter]], seed), transform=transform)


@pytest.mark.parametrize("features", [None, ["colour"], ["colour", "last"], ["colour", "fast"]])
def test_a_script_gets_the_answers_and_verdicts_of_a_run(model, features):
    overlays = head_and_policy(features, fast="fast" in features) if features else {"policy": sound_policy()}
    files = sorted(chip_file(letter, seed=seed) for letter in "RGBW" for seed in range(4))
    loaded = eojev.load("any", **overlays)
    rows = frame(run("chips", "run", tile=None, model=loaded))
    answers = [response["answers"]["colour"] for response in loaded.decide({"images": [file]} for file in files)]
    assert np.allclose([list(distribution(each).values()) for each in answers], np.stack(rows["probabilities"]))
    assert [each["accepted"] for each in answers] == list(rows["accepted"])
    assert [each.get("review_reason", "") for each in answers] == list(rows["review_reason"].fillna(""))
    assert [overlays["policy"].accepts("colour", each) for each in answers] == list(rows["accepted"])
    assert {each.get("guarantee") for each in answers} == {statements.CARRIED_OVER, None}
    assert {each["review_reason"] for each in answers[-4:]} == {reasons.UNFAMILIAR}


def test_the_model_is_asked_only_what_the_head_does_not_answer(model):
    loaded = eojev.load("any", **head_and_policy(["colour"]))
    answers = loaded.system_one(TASK["state"], {"bright": OTHER, "mine": COLOUR}, [chip_file("B")])["answers"]
    assert [list(request.questions) for request in model.requests] == [["bright"]]
    assert (answers["mine"]["choice"], answers["mine"]["answered_by"], answers["mine"]["accepted"]) == (
        "blue",
        "head",
        True,
    )
    assert (answers["bright"]["accepted"], answers["bright"]["review_reason"]) == (False, reasons.NOT_COVERED)


def test_what_does_not_fit_is_refused(model):
    overlays = head_and_policy(["colour", "last"])
    with pytest.raises(DecisionError, match="now from the model itself"):
        eojev.load("any", policy=overlays["policy"])
    with pytest.raises(DecisionError, match="ground size of 80 m, and this image shows 8,000 m"):
        eojev.load("any", **overlays).system_one(images=[chip_file("R", metres=1000)])
    with pytest.raises(DecisionError, match=r"taught on 1 image\(s\)"):
        eojev.load("any", **overlays).system_one(images=[chip_file("R")] * 2)
    model.fingerprint = "another"
    with pytest.raises(DecisionError, match="the model was"):
        eojev.load("any", head=overlays["head"])


def test_the_server_applies_a_head_the_ground_size_and_the_check(start):  # noqa: F811
    def ask(url, file):
        return post(url, body(file.read_bytes())).json()["answers"]["colour"]

    url = start(ChannelModel(), **head_and_policy(["colour"]))
    answer = ask(url, chip_file("G"))
    assert (answer["choice"], answer["x_answered_by"], answer["x_accepted"]) == ("green", "head", True)
    assert ask(url, chip_file("W"))["x_review_reason"] == reasons.UNFAMILIAR
    assert eojev.load(url).fingerprint != ChannelModel().fingerprint

    url = start(ChannelModel(), policy=eojev.calibrate("taught", label_file(truth_of(GRID))))
    assert ask(url, chip_file("R"))["x_guarantee"] == statements.CARRIED_OVER
    assert ask(url, chip_file("R", metres=1000))["x_review_reason"] == reasons.GROUND_SIZE


def test_a_policy_of_a_local_model_holds_chips_back_when_that_model_is_served(start):  # noqa: F811
    results = scene_run("white", layout("W", 2, 2), model=start(ChannelModel()), policy=sound_policy())
    assert set(frame(results)["review_reason"]) == {reasons.UNFAMILIAR}
