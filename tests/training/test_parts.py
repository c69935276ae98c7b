import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import eojev
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.tasks.questions import parse_task_questions
from eojev.training.examples import ExampleSampler
from eojev.training.labelled import LabelledChips
from eojev.training.lookalikes import lookalikes, thumbnail
from eojev.training.recipe import Recipe, rate_factor
from eojev.training.splitting import split
from eojev.training.targets import loss_of, target_for
from tests.support.models import COLOUR, TASK
from tests.support.scenes import ground, write_raster

PHOTO = Image.open(eojev.sample())
CHIPS = [PHOTO.crop((x, y, x + 200, y + 200)) for x in range(0, 1200, 200) for y in range(0, 1000, 200)]


def target(label, **question):
    return target_for(parse_task_questions({"q": question})["q"], label)


def normalised(weights):
    return pytest.approx(np.array(weights) / np.sum(weights))


def labelled(source, task=TASK, labels=None, **options):
    return LabelledChips.of(open_source(SourceSpec.parse(source, **options), eojev.Task.load(task)), labels)


def test_targets_are_soft_where_options_are_ordered():
    assert list(target("green", **COLOUR)) == [0, 1, 0]
    assert list(target("2", type="choice", criteria={"1": "water", "2": "crops", "3": "town"})) == [0, 1, 0]
    assert list(target("40", type="choice", criteria=["10", "40", "50"])) == [0, 1, 0]
    assert target("0", type="score", criteria=["a", "b", "c"]) == normalised(np.exp([0, -2, -8]))
    assert target("12", type="number", edges=[0, 10, 20, 30]) == normalised(np.exp([-2, 0, -2]))
    assert target("2", type="choice", criteria=["0 to 1", "2", "3 to 5", "more than 5"]) == normalised(
        np.exp(-10 / 3 * np.array([1, 0, 1, 16]))
    )
    assert target("9", type="number", counts=[6, 8]) == normalised(np.exp([-9, -4, 0]))


def test_the_loss_is_kl_plus_a_quarter_of_the_ranked_probability_score():
    logits, wanted = torch.tensor([0.5, 0.25, 0.25]).log(), torch.tensor([0.0, 0.0, 1.0])
    assert loss_of(logits, wanted, False) == pytest.approx(np.log(4))
    assert loss_of(logits, wanted, True) == pytest.approx(np.log(4) + 0.25 * (0.5**2 + 0.75**2) / 2)


def test_the_rate_warms_up_and_falls_to_a_tenth():
    assert [rate_factor(step, 20_000) for step in (0, 399, 400, 19_999)] == pytest.approx([1 / 400, 1, 1, 0.1])


def test_copies_and_crops_of_real_chips_are_found_and_their_neighbours_are_not():
    held = CHIPS[::3]
    held[3].save(squeezed := io.BytesIO(), "jpeg", quality=40)
    leaks = [
        held[0].resize((97, 97)),
        held[1].transpose(Image.Transpose.ROTATE_90),
        held[2].crop((23, 41, 163, 181)).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        Image.open(squeezed),
        held[4].point(lambda value: 0.7 * value + 20),
        PHOTO.crop((170, 170, 450, 450)),  # around the chip at 200, 200
    ]
    others = [chip for at, chip in enumerate(CHIPS) if at % 3] + [Image.new("RGB", (50, 50), "grey")]
    assert lookalikes([*map(thumbnail, leaks + others)], [*map(thumbnail, held)]) == set(range(len(leaks)))


@pytest.mark.parametrize("crs", ["EPSG:32633", None])
def test_training_tiles_never_overlap_validation_tiles(tmp_path, crs):
    scene = write_raster(tmp_path / "a.tif", ground(160, 160), crs=crs)
    labels = {f"r{row}_c{col}": "red" for row in range(19) for col in range(19)}
    training, validation = split(labelled(scene, labels=labels, tile=16, stride=8), None, 0.1, 0)
    own, held = (np.column_stack([each.rows["row"], each.rows["col"]]) for each in (training, validation))
    assert np.abs(own[:, None] - held).max(2).min() == 16
    assert len(training) > 200


def test_rows_keep_their_split_and_groups(tmp_path):
    rows = []
    for number, (part, group) in enumerate(
        [("train", "a"), ("train", "b"), ("val", "b"), ("test", "c"), ("train", "c")]
    ):
        CHIPS[number].save(tmp_path / f"{number}.png")
        rows.append(
            {"id": number, "split": part, "group_id": group, "images": [f"{number}.png"], "answer": {"colour": "red"}}
        )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [each.rows["id"].to_pylist() for each in split(labelled(tmp_path / "rows.jsonl"), None, 0.1, 0)] == [
        ["0"],
        ["2"],
    ]


def test_folders_called_val_and_test_are_not_trained_on(tmp_path):
    for chip, part in zip(CHIPS, ("train", "Val", "test"), strict=False):
        (tmp_path / part / "red").mkdir(parents=True)
        chip.save(tmp_path / part / "red/a.png")
    parts = split(labelled(tmp_path), None, 0.1, 0)
    assert [each.rows["id"].to_pylist() for each in parts] == [["train/red/a.png"], ["Val/red/a.png"]]


def test_a_folder_with_the_users_own_files_is_never_the_output(tmp_path):
    (tmp_path / "training").mkdir()
    with pytest.raises(eojev.DecisionError, match="other files"):
        eojev.adapt(tmp_path / "training", TASK, out=tmp_path)


def test_examples_are_shuffled_turned_alike_and_replayed(tmp_path):
    scene = write_raster(tmp_path / "a.tif", ground(16, 16))
    task = {
        "questions": {
            "colour": COLOUR,
            "side": {"type": "noul", "instructions": "Is the left darker?", "after": ["colour"]},
        }
    }
    training = labelled({"pre": scene, "post": scene}, task, {"r0_c0": {"colour": "green", "side": True}}, tile=16)
    examples = [
        each
        for step in range(20)
        for each in ExampleSampler(training, Recipe(batch_size=10), None).examples(step, range(10))
    ]
    assert sum(each.target is None for each in examples) == 40
    by_type = {
        kind: [
            (each, *each.request.questions.values())
            for each in examples
            if each.target is not None and each.request.questions["question"].type == kind
        ]
        for kind in ("choice", "noul")
    }
    assert all(question.keys[each.target.argmax()] == "green" for each, question in by_type["choice"])
    assert len({question.keys for _, question in by_type["choice"]}) == 6
    assert [len({each.request.pictures for each, _ in asked}) for asked in by_type.values()] == [8, 1]
    assert all(len(set(each.request.pictures)) == 1 for each, _ in by_type["choice"])
    assert by_type["noul"][0][0].request.state.endswith("Answer: green.")
