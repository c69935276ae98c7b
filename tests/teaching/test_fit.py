import numpy as np
import pytest

import eojev
from eojev.fitting import choosing, inputs
from eojev.fitting.heads import fit
from eojev.labels.reading import read_labels
from eojev.stats import linear, streamed
from eojev.stats.cross_validation import best_trial
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import patchwork, write_raster

QUESTIONS = {
    "colour": COLOUR,
    "mass": {"type": "number", "edges": [0, 100, 300], "after": "colour"},
    "bright": {"type": "noul"},
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    colours = np.random.default_rng(0).integers(10, 255, (12, 12, 3))
    scene = write_raster(folder / "scene.tif", patchwork(colours))
    view = eojev.run(scene, {"questions": QUESTIONS}, model=ChannelModel(), out=folder / "run", tile=8)
    truth = {}
    for row, col in np.ndindex(12, 12):
        own = colours[row, col]
        labels = {"colour": COLOUR["criteria"][own.argmax()], "mass": own.max(), "bright": bool(own.sum() > 400)}
        truth[f"r{row}_c{col}"] = labels
    return view, read_labels(truth, view)


def assert_alike(head, other, **tolerance):
    for name, own in head.questions.items():
        # A refit that skips cross-validation does not know which labels that would miss.
        for tensor, theirs in zip(own._replace(missed=()), other.questions[name]._replace(missed=()), strict=True):
            assert tensor == pytest.approx(theirs, **tolerance), name


def test_a_refit_keeps_the_choices_and_cross_validates_only_where_it_must(labelled, monkeypatch):
    view, labels = labelled
    first = fit(view, labels, features=["colour", "answers"])
    tried, best_trial = [], choosing.best_trial

    def noting(x, targets, groups, options, penalty, overlaps):
        tried.append((options, penalty))
        return best_trial(x, targets, groups, options, penalty, overlaps)

    monkeypatch.setattr(choosing, "best_trial", noting)
    again = fit(view, labels, like=first)
    assert_alike(again, first)
    reports = first.description.lessons
    assert tried == [(3, reports["colour"].regularisation), (None, reports["mass"].regularisation)]

    fewer = fit(view, labels.filter(labels["chip"].to_numpy() % 3 > 0), like=first)
    assert fewer.fingerprint != first.fingerprint
    for name, report in fewer.description.lessons.items():
        assert (report.labels, report.features) == (96, reports[name].features)
        assert report.regularisation == reports[name].regularisation


def test_labels_past_the_memory_limit_give_the_same_head(labelled, monkeypatch):
    view, labels = labelled
    monkeypatch.setattr(streamed, "TOLERANCE", 1e-9)
    held = fit(view, labels, features=["last", "colour", "answers"])
    monkeypatch.setattr(inputs, "MOST_VALUES_HELD", 0)
    monkeypatch.setattr(linear, "MOST_VALUES_IN_MEMORY", 0)
    assert_alike(fit(view, labels, features=["last", "colour", "answers"]), held, rel=1e-2, abs=1e-3)


def test_the_score_follows_the_heads_accuracy_as_uncertain_labels_are_added(tmp_path):
    rng = np.random.default_rng(0)
    colours = rng.integers(40, 220, (30, 30, 3))
    true = (colours.reshape(-1, 3) / 10 + rng.gumbel(size=(900, 3))).argmax(1)
    scene = write_raster(tmp_path / "scene.tif", patchwork(colours))
    rows = eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=8).to_pandas()
    labels = rows[["id"]].assign(colour=np.array(["red", "green", "blue"])[true], draw="uncertain")
    chosen = rng.permutation(900)[:60]
    for _ in range(4):
        head = eojev.teach(tmp_path / "run", labels.iloc[chosen], features=["colour"])
        others = eojev.apply(tmp_path / "run", head=head).to_pandas().drop(chosen)
        chosen = np.concatenate([chosen, others.nsmallest(50, "probability").index])
    accuracy, scores = (
        (others["answer"] == labels["colour"][others.index]).mean(),
        head.description.lessons["colour"].scores,
    )
    assert scores["head"] == pytest.approx(accuracy, abs=0.05)
    assert scores["head_on_labels"] < accuracy - 0.15


@pytest.mark.parametrize("draw", [None, "uncertain"])
def test_labels_of_one_kind_of_ground_promise_no_accuracy_for_another(tmp_path, draw):
    """Only the dull upper half has labels, and the head is far surer of the vivid lower half."""
    rng = np.random.default_rng(0)
    colours = np.concatenate([rng.integers(100, 130, (5, 10, 3)), rng.choice([20, 240], (5, 10, 3))])
    scene = write_raster(tmp_path / "scene.tif", patchwork(colours))
    view = eojev.run(scene, TASK, model=ChannelModel(), tile=8)
    labels = {}
    for row, col in np.ndindex(5, 10):
        is_red = colours[row, col, 0] + rng.normal(0, 6) > 115
        labels[f"r{row}_c{col}"] = {"colour": "red" if is_red else "green", "draw": draw}
    scores = fit(view, read_labels(labels, view), features=["colour"]).description.lessons["colour"].scores
    assert list(scores) == ["head", "zero_shot", "colour"]
    assert scores["head"] == scores["colour"]


def test_overlapping_tiles_do_not_test_each_other_in_cross_validation():
    """The labels are noise at the scale of a tile, which only a neighbour that shares its pixels could tell."""
    x = np.repeat(np.random.default_rng(0).normal(size=(40, 200)), 3, axis=0)
    targets, places = np.repeat(np.arange(40) % 2, 3), np.repeat(np.arange(40), 3)
    groups = np.arange(120)
    assert best_trial(x, targets, groups, 2).score > 0.9
    assert best_trial(x, targets, groups, 2, overlaps=places[:, None] == places).score < 0.7
