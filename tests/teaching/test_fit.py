import numpy as np
import pytest

import eojev
from eojev.labels.reading import read_labels
from eojev.stats import linear, streamed
from eojev.teaching import choosing, inputs
from eojev.teaching.fitting import fit
from tests.support.models import COLOUR, ChannelModel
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
        for tensor, theirs in zip(own, other.questions[name], strict=True):
            assert tensor == pytest.approx(theirs, **tolerance), name


def test_a_refit_keeps_the_choices_and_cross_validates_only_where_it_must(labelled, monkeypatch):
    view, labels = labelled
    first = fit(view, labels, features=["colour", "answers"])
    tried, best_trial = [], choosing.best_trial

    def noting(x, targets, groups, options, penalty):
        tried.append((options, penalty))
        return best_trial(x, targets, groups, options, penalty)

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
