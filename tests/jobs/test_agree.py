"""`run --agree`, with a model whose answers follow from a tile's colour."""

import functools
import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import eojev
from d3_runtime import DecisionError, Logits, RequestError
from eojev.asking.cascade import NO_ANSWER
from eojev.jobs.stand_in import StandIn
from eojev.store.agreement import Agreement
from eojev.store.table import with_values
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import patchwork, write_labels, write_raster
from tests.support.serving import start as start

SIDE = 30
CHIPS = SIDE**2
TWO = {"type": "noul", "instructions": "More green than red?"}
NUMBER = {"type": "number", "instructions": "How much?", "edges": [0, 10, 20, 30]}


class Teacher(ChannelModel):
    """Counts its answers in `asked`, and meets Ctrl-C once it has been asked about `patience` chips."""

    def __init__(self, asked=None, patience=np.inf, noise=0.0, refuses=lambda digest: False):
        super().__init__()
        self.asked = Counter() if asked is None else asked
        self.patience, self.noise, self.refuses = patience, noise, refuses

    def image_features(self, requests, *, fast=False):
        return [{"fast": pictures[-1].pixels.max((0, 1)).astype(float)} for pictures in requests]

    def logits(self, requests):
        if len(self.requests) >= self.patience:
            raise KeyboardInterrupt
        if any(self.refuses(request.pictures[0].digest) for request in requests):
            raise RequestError("refused")
        self.asked.update((request.pictures[0].digest, name) for request in requests for name in request.questions)
        return super().logits(requests)

    def _answer(self, request, question):
        rng = np.random.default_rng(list(request.pictures[0].digest))
        if rng.random() < self.noise:
            return Logits(rng.random(len(question.keys)), 1)
        return super()._answer(request, question)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    colours = np.random.default_rng(0).integers(10, 255, (SIDE, SIDE, 3))
    return write_raster(tmp_path_factory.mktemp("agree") / "scene.tif", patchwork(colours))


@pytest.fixture(scope="module")
def alone(scene):
    """The model's own answers to both questions."""
    task = TASK | {"questions": {"colour": COLOUR, "two": TWO}}
    return eojev.run(scene, task, model=Teacher(), out=scene.with_name("alone"), tile=8).to_pandas(wide=True)


@pytest.fixture(scope="module")
def agreed(scene):
    teacher = Teacher()
    return agree(scene, scene.with_name("agreed"), teacher), teacher


def agree(scene, out, model, task=TASK, **options):
    return eojev.run(scene, task, model=model, out=out, **{"tile": 8, "fast": True, "agree": 0.97} | options)


def answers(results):
    return results.table.select(["id", "question", "answer", "answered_by"])


def test_the_map_is_the_models_for_a_fraction_of_the_calls(agreed, alone):
    results, teacher = agreed
    table = results.to_pandas()
    is_asked = table["answered_by"] == "channels"
    assert (table["answer"] == alone["colour"]).mean() >= 0.97
    assert results.chips_asked == len(teacher.requests) == len(teacher.asked) == is_asked.sum() < CHIPS / 3
    assert set(table["answered_by"]) == {"channels", "head"}
    assert (table["probability"] == alone["colour_probability"])[is_asked].all()
    assert table[["accepted", "review_reason", "guarantee"]].isna().all().all()
    assert "colour_answered_by" in results.to_pandas(wide=True)


def test_the_summary_gives_the_calls_saved_and_claims_no_accuracy(scene, agreed, monkeypatch):
    monkeypatch.setattr("eojev.asking.models.open_model", lambda *_, **__: Teacher(patience=0))
    scene.with_name("task.json").write_text(json.dumps(TASK))
    options = ["--tile", 8, "--fast", "-m", "teacher", "--agree", 0.97, "-o", agreed[0].path]
    said = command("run", scene, "-t", scene.with_name("task.json"), *options).stdout
    assert f"{CHIPS - agreed[0].chips_asked:,} calls saved" in said
    assert "With 90% confidence, at least 97% of the chips have the answers that the model alone would give" in said
    assert "accura" not in said.lower()
    assert "accepted" not in said.lower()


def test_it_resumes_at_every_stage_and_asks_nothing_twice(scene, tmp_path):
    expected = agree(scene, tmp_path / "whole", Teacher(noise=0.04))
    asked, stages = Counter(), set()
    while True:
        try:
            results = agree(scene, tmp_path / "run", Teacher(asked, patience=44, noise=0.04))
            break
        except KeyboardInterrupt:
            unfinished = eojev.open_run(tmp_path / "run")
        record = unfinished.manifest.agreement
        stages.add((min(len(record.rounds), 2), record.sample is not None, record.is_tested))
        with pytest.raises(DecisionError, match="unfinished"):
            eojev.review(unfinished, tmp_path / "audit.html", random=10)
    assert stages == {(1, False, False), (2, False, False), (2, True, False), (2, True, True)}
    assert set(asked.values()) == {1}
    assert answers(results).equals(answers(expected))


def test_the_promise_covers_all_questions_of_a_chip_and_a_number_stays_the_models(scene, alone, tmp_path):
    teacher = Teacher()
    questions = {"colour": COLOUR, "two": TWO | {"after": ["colour"]}, "amount": NUMBER}
    results = agree(scene, tmp_path, teacher, TASK | {"questions": questions})
    wide = results.to_pandas(wide=True)
    assert (wide[["colour", "two"]] == alone[["colour", "two"]]).all(axis=1).mean() >= 0.97
    assert (wide["colour_answered_by"] == "head").mean() > 0.5 < (wide["two_answered_by"] == "head").mean()
    assert (wide["amount_answered_by"] == "channels").all()
    assert (wide["colour_answered_by"][wide["two_answered_by"] == "channels"] == "channels").all()
    assert set(teacher.asked.values()) == {1}


@pytest.mark.parametrize(("teacher", "tile"), [(Teacher(noise=1), 8), (Teacher(), 32)], ids=["random", "few chips"])
def test_it_asks_about_everything_where_no_head_would_pay(scene, tmp_path, teacher, tile):
    results = agree(scene, tmp_path, teacher, tile=tile)
    assert results.distinct("answered_by", "colour") == {"channels": results.manifest.chips}
    assert len(teacher.requests) == results.manifest.chips
    assert "every answer" in results.manifest.agreement.promise()


def test_a_model_that_always_says_the_same_is_hardly_asked(tmp_path):
    reds = np.random.default_rng(0).integers([200, 10, 10], [255, 150, 150], (SIDE, SIDE, 3))
    results = agree(write_raster(tmp_path / "red.tif", patchwork(reds)), tmp_path / "run", Teacher())
    assert results.counts()["red"] == CHIPS
    assert results.chips_asked < CHIPS / 5


def test_a_chip_that_fails_is_asked_again_and_never_left_to_the_head(scene, alone, tmp_path):
    first = agree(scene, tmp_path, Teacher(refuses=lambda digest: digest[0] < 4))
    failed = first.to_pandas()["status"] == "error"
    assert failed.any()
    teacher = Teacher()
    mended = agree(scene, tmp_path, teacher).to_pandas()
    assert len(teacher.requests) == failed.sum()
    assert (mended["answered_by"][failed] == "channels").all()
    assert (mended["answer"] == alone["colour"]).mean() >= 0.97


@pytest.fixture(scope="module")
def with_answers_to(scene):
    """The stand-in for a model that slips on 5% of the chips, once it has answered some more. It learned from 150."""
    full = eojev.run(scene, TASK, model=Teacher(noise=0.08), out=scene.with_name("noisy"), tile=8)
    record = Agreement(share=0.97, rounds=[list(range(150))])

    def view_of(chips):
        unasked = np.setdiff1d(np.arange(CHIPS), [*record.taught, *chips])
        return replace(full, table=with_values(full.table, unasked, NO_ANSWER))

    head = StandIn.fitted(view_of([]), record).head
    return full, lambda chips, **fields: StandIn(head, view_of(chips), record.model_copy(update=fields))


def test_the_promise_holds_over_many_samples_of_one_run(with_answers_to):
    full, stand_in = with_answers_to
    own, untested, shares = full.table["answer"].to_numpy(), stand_in([]), []
    for seed in range(150):
        sample = untested.random_chips(np.random.default_rng(seed)).tolist()
        if (threshold := stand_in(sample, sample=sample).certified_threshold()) is not None:
            rows = stand_in(sample, sample=sample, threshold=threshold).sure_answers()
            shares.append(1 - np.sum(rows["answer"].to_numpy() != own[rows["chip"]]) / CHIPS)
    assert len(shares) > 20  # In the other trials, the model is asked about everything.
    assert 0 < np.sum(np.less(shares, 0.97)) <= 15


def test_sampled_chips_that_fail_count_against_the_head(with_answers_to):
    _, stand_in = with_answers_to
    sample = list(range(300, 600))
    assert stand_in(sample, sample=sample).certified_threshold() is not None
    assert stand_in(sample[:100], sample=sample).certified_threshold() is None


def test_lost_features_are_computed_again_and_no_answer_is(scene, agreed, tmp_path):
    folder = shutil.copytree(agreed[0].path, tmp_path / "run")
    (folder / "parts/features-0000001.arrow").unlink()
    results = agree(scene, folder, Teacher(patience=0))
    assert len(results.parts.features.chips) == CHIPS
    assert answers(results).equals(answers(agreed[0]))


def test_it_begins_from_the_features_of_a_fast_pass(scene, agreed, tmp_path, monkeypatch):
    agree(scene, tmp_path, Teacher(), agree=None)
    monkeypatch.setattr(Teacher, "image_features", lambda *_, **__: pytest.fail("a chip was encoded again"))
    assert answers(agree(scene, tmp_path, Teacher())).equals(answers(agreed[0]))


def test_rows_that_the_head_cannot_read_go_to_the_model(tmp_path):
    class OfAllImages(ChannelModel):
        def image_features(self, requests, *, fast=False):
            return [{"fast": np.concatenate([each.pixels[0, 0] for each in own])} if own else {} for own in requests]

    rows = []
    for number, colour in enumerate(np.random.default_rng(0).integers(0, 255, (400, 3)).tolist()):
        Image.new("RGB", (4, 4), tuple(colour)).save(tmp_path / f"{number}.png")
        rows.append(json.dumps({"id": str(number), "images": [f"{number}.png"] * {7: 0, 8: 2}.get(number % 50, 1)}))
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    table = agree(tmp_path / "rows.jsonl", tmp_path / "run", OfAllImages(), tile=None, agree=0.9).to_pandas()
    assert set(table["answered_by"][table["chip"].mod(50).isin([7, 8])]) == {"channels"}
    assert (table["answered_by"] == "head").mean() > 0.5


def test_a_policy_is_for_the_model_that_was_asked(scene, tmp_path):
    policy = eojev.calibrate(agree(scene, tmp_path / "one", Teacher(), tile=48), threshold=0.5)
    other = agree(scene, tmp_path / "other", ChannelModel(fingerprint="other"), tile=48)
    with pytest.raises(DecisionError, match="its own mix"):
        eojev.apply(other, policy=policy)


def test_an_audit_follows_as_for_any_run_and_holds_for_no_other(scene, agreed, alone, tmp_path):
    folder = shutil.copytree(agreed[0].path, tmp_path / "run")
    assert eojev.review(folder, tmp_path / "audit.html", random=5) == 5
    sample = alone.sample(300, random_state=0)
    labels = write_labels(
        tmp_path / "audit.csv", [(id, colour, "random") for id, colour in sample[["id", "colour"]].values]
    )
    policy = eojev.calibrate(folder, labels, max_error=0.1)
    assert eojev.apply(folder, policy=policy, labels=labels).to_pandas()["accepted"].mean() > 0.8
    assert eojev.evaluate(folder)["colour"]["accuracy"] > 0.9
    assert eojev.estimate(folder)
    with pytest.raises(DecisionError, match="its own mix"):
        eojev.run(scene, TASK, model=Teacher(), out=tmp_path / "plain", tile=8, policy=policy)

    taught = eojev.apply(folder, head=eojev.teach(folder))
    assert taught.distinct("answered_by", "colour") == {"head": CHIPS}
    assert "the model alone" not in command("apply", folder, "--labels", labels).stdout
    assert answers(eojev.apply(folder, remove=["head"])).equals(answers(agreed[0]))


def test_workers_give_the_same_map(scene, agreed, tmp_path):
    assert answers(agree(scene, tmp_path, functools.partial(Teacher), workers=2)).equals(answers(agreed[0]))


def test_a_server_teaches_a_head_on_an_encoder(scene, alone, encoder, start, tmp_path):
    teacher = Teacher()
    results = agree(scene, tmp_path, start(teacher), fast=False, encoder=encoder, device="cpu", agree=0.9)
    assert results.manifest.model is None
    assert results.chips_asked < CHIPS / 2
    assert (results.to_pandas()["answer"] == alone["colour"]).mean() >= 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agree": 0.9}, "--agree: was 0.97, now 0.9"),
        ({"agree": None}, "--agree: was 0.97, now not set"),
        ({"escalate": ChannelModel(fingerprint="other")}, "the model that it asks"),
        *(({"agree": share}, "such as 0.97") for share in (97, 1, 0, 0.03, float("nan"), "most")),
    ],
)
def test_other_settings_are_refused(scene, agreed, change, message):
    with pytest.raises(DecisionError, match=message):
        agree(scene, agreed[0].path, Teacher(), **change)
