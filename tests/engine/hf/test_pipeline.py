"""The forms of input that the pipeline takes."""

import itertools
import json
import shutil

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.datasets import ImageFolder

from d3_runtime import DecisionError, ImageError, RequestError
from d3_runtime.hf.pipeline import DecisionPipeline
from tests.engine.cases import QUESTIONS, largest_difference, picture

ASKED = {"car": QUESTIONS["car"], "scene": QUESTIONS["scene"]}
PICTURES = [picture(64, 48, seed) for seed in range(5)]
STATES = ["One.", None, "Three.", "Four.", "Five."]


@pytest.fixture(scope="module")
def decide(model):
    return DecisionPipeline(model)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number, image in enumerate(PICTURES):
        image.save(folder / f"picture {number}.png")
    return sorted(folder.iterdir())


def assert_answer(model, responses, states, images):
    responses = list(responses)
    assert len(responses) == len(states)
    for response, state, shown in zip(responses, states, images, strict=True):
        assert largest_difference(response["answers"], model.system_one(state, ASKED, shown)["answers"]) < 1e-5


def test_one_image_in_any_form(decide, model, paths, serve, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "no-ending").write_bytes(paths[0].read_bytes())
    url = f"{serve(paths[0].parent)}/picture%200.png"
    array = np.array(PICTURES[0])
    forms = [
        str(paths[0]),
        paths[0],
        url,
        PICTURES[0],
        array,
        torch.from_numpy(array),
        paths[0].read_bytes(),
        "no-ending",
    ]
    responses = [decide(form, questions=ASKED) for form in forms]
    assert_answer(model, responses, [None] * len(forms), [PICTURES[0]] * len(forms))
    assert_answer(model, [decide(paths[0], state="Dry.", questions=ASKED)], ["Dry."], PICTURES[:1])


def test_text_and_json_are_states(decide, model):
    states = ["A dry field. No picture.", "long " * 300, {"model": "Sentinel-2"}]
    assert_answer(model, [decide(state, questions=ASKED) for state in states], states, [None] * 3)
    assert_answer(model, [decide(state="scene.tif", questions=ASKED)], ["scene.tif"], [None])


@pytest.mark.parametrize("path", ["missing.tif", "my scenes/missing.JPG", "/no/such/scene", "./scene"])
def test_a_mistyped_path_is_never_a_state(decide, path):
    with pytest.raises(DecisionError, match=r"missing|scene"):
        decide(path, questions=ASKED)


def test_a_list_gives_a_response_for_each_item(decide, model, paths):
    assert_answer(model, decide([str(path) for path in paths], questions=ASKED), [None] * 5, PICTURES)
    assert_answer(model, decide(np.stack(PICTURES), questions=ASKED), [None] * 5, PICTURES)
    assert_answer(model, decide([PICTURES[:2], "Text."], questions=ASKED), [None, "Text."], [PICTURES[:2], None])
    assert decide([], questions=ASKED) == []


def test_tables_and_data_sets(decide, model, paths, tmp_path):
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return {"state": STATES[index % 5], "images": [PICTURES[index % 5]], "label": index}

    frame = pd.DataFrame(
        {"state": STATES, "images": [[str(path)] for path in paths], "label": 1}, index=[9, 3, 5, 1, 0]
    )
    frame.to_parquet(tmp_path / "rows.parquet")
    table = datasets.Dataset.from_dict({"state": STATES, "image": PICTURES, "label": range(5)})
    undecoded = table.cast_column("image", datasets.Image(decode=False))
    for rows in (Rows(), frame, pd.read_parquet(tmp_path / "rows.parquet"), table, undecoded):
        responses = decide(rows, questions=ASKED)
        assert len(responses) == 5
        assert_answer(model, responses, STATES, PICTURES)
    assert_answer(model, decide(table.to_iterable_dataset(), questions=ASKED), STATES, PICTURES)
    assert_answer(model, decide(frame.assign(questions=[ASKED] * 5))[3:], STATES[3:], PICTURES[3:])


def test_an_image_folder_and_labels_that_are_names_of_folders(decide, model, paths, monkeypatch, tmp_path):
    shutil.copytree(paths[0].parent, tmp_path / "Forest")
    monkeypatch.chdir(tmp_path)
    assert_answer(model, decide(ImageFolder(tmp_path), questions=ASKED), [None] * 5, PICTURES)
    assert_answer(model, decide(pd.DataFrame({"state": ["a"], "label": ["Forest"]}), questions=ASKED), ["a"], [None])


def test_dicts_that_a_data_set_has_merged_are_told_apart_or_refused(decide):
    def options_asked(*rows):
        responses = decide(datasets.Dataset.from_list([{"state": "Dry."} | row for row in rows]))
        return [{name: list(each.get("probabilities", ())) for name, each in r["answers"].items()} for r in responses]

    first = {"q": {"type": "choice", "instructions": "One?", "criteria": {"a": None, "b": None}}}
    second = {"q": {"type": "choice", "instructions": "Two?", "criteria": {"c": None}}}
    assert options_asked(*({"questions": json.dumps(each)} for each in (first, second))) == [
        {"q": ["a", "b"]},
        {"q": ["c"]},
    ]
    assert options_asked(*({"questions": {name: QUESTIONS["car"]}} for name in "xy")) == [{"x": []}, {"y": []}]
    with pytest.raises(RequestError, match="store questions as JSON text"):
        options_asked({"questions": first}, {"questions": second})
    with pytest.raises(RequestError, match="store the state as JSON text"):
        options_asked({"questions": ASKED, "state": {"a": 1}}, {"questions": ASKED, "state": {"b": 2}})


def test_a_misspelt_or_misplaced_option_is_refused(model):
    with pytest.raises(RequestError, match="did you mean 'quantize'"):
        DecisionPipeline(model, quantise="int8")
    with pytest.raises(DecisionError, match="max_length goes with a model's name"):
        DecisionPipeline(model, max_length=5)


def test_a_generator_is_read_a_batch_at_a_time(model, monkeypatch):
    sizes, logits = [], model.logits
    monkeypatch.setattr(model, "logits", lambda requests: sizes.append(len(requests)) or logits(requests))
    numbers = itertools.count()
    endless = ({"state": f"State {number}."} for number in numbers)
    responses = DecisionPipeline(model, questions=ASKED, batch_size=3)(endless)
    taken = list(itertools.islice(responses, 4))
    assert (sizes, next(numbers)) == ([3, 3], 6)
    assert_answer(model, taken, [f"State {number}." for number in range(4)], [None] * 4)


@pytest.mark.parametrize(
    ("inputs", "fields", "message"),
    [
        (PICTURES[0], {}, "pass questions="),
        (PICTURES[0], {"questions": ASKED, "images": PICTURES[1]}, "its own images"),
        (None, {"question": ASKED}, "did you mean 'questions'"),
        (None, {"questions": ASKED, "videos": ["a.mp4"]}, "videos are not supported"),
        ({"questions": ASKED, "context": "Dry."}, {}, "unknown key 'context'"),
        ({"img": PICTURES[0]}, {"questions": ASKED}, "'img' holds an image"),
        (pd.DataFrame({"state": ["Dry."], "path": ["a.tif"]}), {"questions": ASKED}, "'path' holds an image"),
        (pd.DataFrame({"State": ["Dry."], "images": [None]}), {"questions": ASKED}, "did you mean 'state'"),
        (pd.DataFrame({"text": ["Dry."]}), {"questions": ASKED}, "needs a column state or images"),
        ("clip.MP4", {"questions": ASKED}, "videos are not supported"),
        ({"state": ["a", "b"], "image": PICTURES[:2]}, {"questions": ASKED}, "slice of a data set"),
        (pd.DataFrame({"images": [None], "path": ["a.tif"]}), {"questions": ASKED}, "'path' holds an image"),
        (datasets.DatasetDict(train=datasets.Dataset.from_dict({"state": ["a"]})), {}, "pass one of train"),
        (["Dry.", {"questions": {}}], {}, "request 0: pass questions="),
    ],
)
def test_nothing_that_the_model_should_see_is_dropped(decide, inputs, fields, message):
    with pytest.raises(RequestError, match=message):
        decide(inputs, **fields)


def test_a_bad_item_is_numbered_across_batches(decide):
    with pytest.raises(ImageError, match="request 2: "):
        decide([*PICTURES[:2], [PICTURES[2], 7]], questions=ASKED, batch_size=1)
