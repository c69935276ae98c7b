import pytest

from d3_runtime import DecisionError
from eojev.tasks.task import BUNDLED, Task

YAML = """\
state: {gsd: 0.5, night: false, zone: "010"}
render: {sensor: Sentinel-2-L2A, bands: [4, 3, 2], offset: -1000}
questions:
  no:
    type: choice
    criteria: [yes, no, 0, 1, 1.10, 010, NO, None, null, 2024-01-01, forêt]
  described:
    type: choice
    criteria: {on: , off: null, 7: "null", x: 1.50}
  sides: {type: noul, criteria: {true: wet, false: dry}}
"""


def task_from(tmp_path, text, name="task.yaml", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return Task.load(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_stays_as_typed(tmp_path, encoding):
    task = task_from(tmp_path, YAML.replace("\n", "\r\n"), encoding=encoding)
    assert " ".join(task.questions["no"].keys) == "yes no 0 1 1.10 010 NO None null 2024-01-01 forêt"
    assert task.questions["described"].option_texts("", "") == ["on", "off", "7: null", "x: 1.50"]
    assert task.questions["sides"].descriptions == ("dry", "wet")
    assert task.state == '{"gsd": 0.5, "night": false, "zone": "010"}'
    assert (task.render.sensor, task.render.bands, task.render.offset) == ("sentinel2-l2a", ("4", "3", "2"), -1000)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "questions:\n  q: {type: noul}\n  q: {type: noul}", "the key 'q' is repeated"),
        ("a.json", '{"questions": {"q": {"type": "noul", "type": "noul"}}}', "the key 'type' is repeated"),
        ("a.yaml", "question:\n  q: {type: noul}", "did you mean 'questions'"),
        ("a.yaml", "render: {band: 1}\nquestions:\n  q: {type: noul}", "did you mean 'bands'"),
        ("a.yaml", "questions:\n\tq: {type: noul}", "line 2.*spaces"),
        ("a.yaml", "state: {gsd} m\nquestions:", "line 1.*quote"),
        ("a.yaml", "questions:\n  q: {type: choice, instructions: Wet, or dry?, criteria: [a]}", "a.yaml"),
        ("a.yaml", "questions:\n  ID: {type: noul}", "cannot be called 'ID'"),
        ("a.yaml", "", "a task is a mapping"),
        ("a.yaml", "state: &a [*a]", "nested too deeply"),
        ("a.json", '{"questions": {},}', "line 1"),
    ],
)
def test_a_bad_task_names_its_fault(tmp_path, name, text, message):
    with pytest.raises(DecisionError, match=message):
        task_from(tmp_path, text, name)


def test_a_task_in_a_legacy_encoding_is_refused(tmp_path):
    with pytest.raises(DecisionError, match="save it as UTF-8"):
        task_from(tmp_path, YAML, encoding="cp1252")


def test_aliases_may_repeat_a_list_but_not_expand_without_bound(tmp_path):
    shared = "questions:\n  a: {type: choice, criteria: &options [x, y]}\n  b: {type: choice, criteria: *options}"
    assert task_from(tmp_path, shared).questions["b"].keys == ("x", "y")
    levels = [f"  l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 9)}]" for level in range(1, 12)]
    with pytest.raises(DecisionError, match="aliases expand"):
        task_from(tmp_path, "\n".join(["state:", "  l0: &l0 word", *levels, shared]))


def test_bundled_tasks():
    assert {"landcover", "landuse", "damage", "change"} <= set(BUNDLED)
    assert all(Task.load(name).questions for name in BUNDLED)
    with pytest.raises(DecisionError, match="did you mean 'landcover'"):
        Task.load("land-cover")
