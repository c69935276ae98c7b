"""A head learns from several runs, and answers on imagery of the same kind."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import eojev
from d3_runtime import DecisionError
from tests.support.commands import command
from tests.support.landscape import GROUND, in_an_empty_folder, label_file, layout, paint, run, scene_run, truth_of  # noqa: F401 (a fixture)
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import write_raster

ALL = layout("RGA", 6, 6, seed=3)


def answers(results):
    return dict(zip(results.table["id"].to_pylist(), results.table["answer"].to_pylist(), strict=True))


@pytest.fixture
def chips():
    """A run of a folder for each class."""
    for number, letter in enumerate("RGA" * 6):
        Path("chips", GROUND[letter][1]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(paint([[letter]], number).transpose(1, 2, 0)).save(f"chips/{GROUND[letter][1]}/{number}.png")
    return run("chips", "of-chips", tile=None)


def sentinel(name, **options):
    """The same ground as reflectance."""
    stored = np.rint(paint(ALL, seed=9) * (2750 / 255)).astype("uint16")
    path = write_raster(Path(f"{name}.tif"), stored, names=["B04", "B03", "B02"])
    return run(path, name, **{"sensor": "sentinel2-l2a", "offset": 0} | options)


def test_a_head_learns_each_class_from_the_run_that_has_it():
    grids = [layout("RG", 4, 4), layout("GA", 4, 5)]
    runs = [scene_run(name, grid, seed) for seed, (name, grid) in enumerate(zip("ab", grids, strict=True))]
    files = [label_file(truth_of(grid), "diverse", f"{at}.csv") for at, grid in enumerate(grids)]
    assert "36 labels" in command("teach", "a", "b", "--labels", files[0], "--labels", files[1]).stdout
    assert answers(scene_run("c", ALL, 5, head="head.safetensors")) == truth_of(ALL)
    for results, labels in zip(runs, files, strict=True):
        with pytest.raises(DecisionError, match="trained the head"):
            eojev.evaluate(eojev.apply(results, head="head.safetensors"), labels)
    with pytest.raises(DecisionError, match="once for each of the 2 runs"):
        eojev.teach(runs, files[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 16}, "ground size"),
        ({"task": TASK | {"state": "Other."}}, "the state"),
        ({"task": TASK | {"questions": {"colour": COLOUR, "again": COLOUR}}}, "the questions"),
        ({"model": ChannelModel(fingerprint="other")}, "the model was"),
        ({"fast": True}, "share no features"),
    ],
)
def test_runs_that_differ_teach_no_head_together(options, message):
    with pytest.raises(DecisionError, match=message):
        eojev.teach([scene_run("a", ALL), scene_run("b", ALL, **options)])


def test_a_run_is_not_taught_twice():
    with pytest.raises(DecisionError, match="given twice"):
        eojev.teach([scene_run("a", ALL)] * 2)


def test_a_head_of_plain_chips_maps_a_scene_that_looks_alike(chips, caplog):
    head = eojev.teach(chips, features=["colour"])
    assert answers(sentinel("alike", head=head)) == truth_of(ALL)
    assert "taken to be 80 m across" in caplog.text
    for name, options in {"brighter": {"range": (0, 0.2)}, "false": {"bands": "B02,B03,B04"}}.items():
        with pytest.raises(DecisionError, match="the rendering"):
            sentinel(name, head=head, **options)
    with pytest.raises(DecisionError, match="both run 2 and run 3"):
        eojev.teach([chips, scene_run("a", ALL), scene_run("b", ALL, tile=16)])
    sized = eojev.teach(chips, features=["colour"], chip_size="80m")
    assert answers(eojev.apply("alike", head=sized)) == truth_of(ALL)
    with pytest.raises(DecisionError, match="was 80 m, now 160 m"):
        sentinel("larger", head=sized, tile=16)


def test_a_folder_and_a_scene_teach_together(chips):
    scene = sentinel("scene")
    head = eojev.teach([chips, scene], [None, dict(list(truth_of(ALL).items())[:6])])
    assert head.description.lessons["colour"].labels == 24
    assert eojev.evaluate(eojev.apply(scene, head=head), truth_of(ALL))["colour"]["trained_on"] == 6
    assert eojev.apply(chips, head=head).counts() == dict.fromkeys(COLOUR["criteria"], 6)


def test_a_reference_raster_s_ignored_codes_are_no_data():
    codes = np.ones((8, 24), "uint8")
    codes[:, 8:13], codes[:, 16:19], codes[:, 19:22] = 6, 6, 2
    reference, scene = write_raster(Path("truth.tif"), codes), write_raster(Path("scene.tif"), paint([list("RRR")]))
    colour = COLOUR | {"codes": {1: "red", 2: "green"}}
    with pytest.raises(DecisionError, match="list it in ignore"):
        eojev.apply(run(scene, "run", {"questions": {"colour": colour}}), labels=reference)
    results = run(scene, "run", {"questions": {"colour": colour | {"ignore": [0, 6]}}}, model=(model := ChannelModel()))
    assert model.calls == 0
    assert eojev.apply(results, labels=reference).table["label"].to_pylist() == ["red", None, "green"]
    amount = {"type": "number", "instructions": "How much?", "edges": [0, 1, 9], "ignore": 6}
    labelled = eojev.apply(run(scene, None, {"questions": {"amount": amount}}), labels=reference)
    assert labelled.table["label"].to_pylist() == ["1", None, "1.6"]
