import json
import logging

import numpy as np
import pytest
from PIL import Image

import eojev
from d3_runtime import DecisionError
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import chips_of


def save(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 8, 3), colour, np.uint8)).save(path)


def test_class_folders_give_labels_and_relative_ids(tmp_path, caplog):
    for name in ("AnnualCrop/a.png", "train/sea_lake/b.JPG", "misc/c.png", "AnnualCrop/._a.png", ".cache/d.png"):
        save(tmp_path / name, 99)
    (tmp_path / "notes.txt").write_text("x")
    with caplog.at_level(logging.WARNING):
        chips = chips_of(tmp_path, "landcover")
    assert [(chip.id, chip.labels.get("cover")) for chip in chips] == [
        ("AnnualCrop/a.png", "annual crop"),
        ("misc/c.png", None),
        ("train/sea_lake/b.JPG", "sea lake"),
    ]
    assert "not named after options: misc" in caplog.text
    assert [chip.id for chip in chips_of(f"{tmp_path}/*/*.png")] == ["AnnualCrop/a.png", "misc/c.png"]


def test_a_run_inside_its_source_folder_resumes(tmp_path):
    save(tmp_path / "a.png", 99)
    eojev.run(tmp_path, TASK, model=ChannelModel(), out=tmp_path / "run").export(tmp_path / "run/picture.png")
    assert len(eojev.run(tmp_path, TASK, model=ChannelModel(), out=tmp_path / "run").table) == 1


def test_rows_bring_their_own_questions_and_answers(tmp_path):
    save(tmp_path / "img/a.png", (200, 0, 0))
    level = {"type": "score", "criteria": ["low", "high"]}
    rows = [
        {
            "id": 1,
            "group_id": "g",
            "images": ["img/a.png"],
            "state": "{gsd}",
            "questions": {"q": COLOUR},
            "answer": {"q": "red"},
        },
        {
            "id": 2,
            "images": ["img\\a.png"],
            "questions": {"q": COLOUR | {"criteria": ["x", "y"]}, "s": level},
            "answer": {"s": 1},
        },
        {"id": 3, "questions": {"n": {"type": "noul"}}, "answer": {"n": False}},
        {"id": 4, "images": ["img/absent.png"], "questions": {"q": COLOUR}},
    ]
    (tmp_path / "rows.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    model = ChannelModel()
    table = eojev.run(tmp_path / "rows.jsonl", model=model, out=tmp_path / "run").table.to_pydict()
    assert table["id"] == ["1", "2", "2", "3", "4"]
    assert table["answer"] == ["red", "x", "0", "false", None]
    assert table["label"] == ["red", None, "1", "false", None]
    assert table["options"] == [None, ["x", "y"], None, None, None]
    assert (table["status"][-1], table["group_id"][0], model.requests[0].state) == ("error", "g", "{gsd}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "a"}', "the id 'a' is repeated"),
        ('{"id": "b",', "not one JSON object"),
        ("[1]", "not one JSON object"),
        ('{"image": "a.png"}', "did you mean 'images'"),
        ('{"answer": {"colour": "reed"}}', "did you mean 'red'"),
        ('{"answer": {"color": "red"}}', "did you mean 'colour'"),
        ('{"questions": {"q": {"type": "box"}}}', "unknown type"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, line, message):
    (tmp_path / "rows.jsonl").write_text(f'{{"id": "a"}}\n{line}\n')
    with pytest.raises(DecisionError, match=f"line 2: .*{message}"):
        chips_of(tmp_path / "rows.jsonl")
