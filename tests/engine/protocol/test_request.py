import pytest

from d3_runtime import RequestError, make_answer, parse_questions
from d3_runtime.protocol.request import parse_request
from tests.engine.cases import QUESTIONS, picture, request


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("Is it wet?", "expected a dict"),
        ({"instructions": "x"}, "needs a type"),
        ({"type": "box"}, "unknown type 'box'"),
        ({"type": "track", "rate": 2}, "draws no boxes"),
        ({"type": "noul", "instructions": [float("nan")]}, "JSON value"),
        ({"type": "choise"}, "did you mean 'choice'"),
        ({"type": "noul", "instruction": "x"}, "did you mean 'instructions'"),
        ({"type": "noul", "criteria": {"yes": "x"}}, "unknown key 'yes'"),
        ({"type": "noul", "criteria": ["no", "yes"]}, "criteria of a noul"),
        ({"type": "noul", "instructions": "\ud800"}, "lone surrogate"),
        ({"type": "noul", "instructions": {1, 2}}, "JSON value"),
        ({"type": "noul", "instructions": nested(65)}, "64 levels"),
        ({"type": "choice"}, "needs criteria"),
        ({"type": "choice", "criteria": "a,b"}, "needs criteria"),
        ({"type": "choice", "criteria": []}, "1 to 255"),
        ({"type": "choice", "criteria": list(range(256))}, "1 to 255"),
        ({"type": "choice", "criteria": [1, "1"]}, "'1' is repeated"),
        ({"type": "choice", "criteria": [{"a": "x"}, {"b": "y"}]}, "one dict"),
        ({"type": "score", "criteria": ["one"]}, "2 to 10"),
        ({"type": "score", "criteria": ["low", ""]}, "empty"),
        ({"type": "score", "criteria": {"low": None, "high": None}}, "list of levels"),
    ],
)
def test_a_bad_question_is_named_with_its_fault(question, message):
    with pytest.raises(RequestError, match=f"question 'q': .*{message}"):
        parse_questions({"q": question})


def test_one_error_names_every_bad_question():
    with pytest.raises(RequestError) as caught:
        parse_questions({"first": {"type": "box"}, **QUESTIONS, "last": {"type": "score"}})
    assert [line.split(":")[0] for line in str(caught.value).splitlines()] == ["question 'first'", "question 'last'"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (request(questions={}), "questions must be a dict"),
        (request(questions={str(n): QUESTIONS["car"] for n in range(257)}), "at most 256 questions"),
        (request(images=[picture(8, 8)] * 33), "at most 32 images"),
        (request(state=nested(5000)), "state: .*64 levels"),
        (request(state=float("inf")), "state: .*JSON value"),
        (request() | {"videos": ["clip.mp4"]}, "videos are not supported"),
        (request() | {"videos": "clip.mp4"}, "videos are not supported"),
        (request() | {"assets": {"<a>": picture(8, 8)}}, "'<a>' is never used"),
        (request("<a> " * 33) | {"assets": {"<a>": picture(8, 8)}}, "at most 32 images"),
        (request() | {"assets": [picture(8, 8)]}, "assets is a dict"),
        (request() | {"assets": {"car": picture(8, 8)}}, "question 'car': this model takes no image in instructions"),
        ({"image": "a.png", "questions": QUESTIONS}, "did you mean 'images'"),
    ],
)
def test_a_bad_request(case, message):
    with pytest.raises(RequestError, match=message):
        parse_request(case)


def test_values_at_the_limits_are_taken():
    state = parse_request(request(state=nested(64))).state
    assert state == "[" * 64 + '"core"' + "]" * 64
    assert parse_request(request(state=0)).state == "0"


@pytest.mark.parametrize(("falsy", "as_json"), [(0, "0"), (False, "false"), ([], "[]"), ({}, "{}")])
def test_falsy_values_are_spelt_out_only_in_a_state_or_a_description(falsy, as_json):
    questions = {
        "noul": {"type": "noul", "instructions": falsy, "criteria": {"true": falsy, "false": "dry"}},
        "bare": {"type": "noul", "criteria": falsy},
        "choice": {"type": "choice", "criteria": {"a": falsy, "b": "", "c": None}},
    }
    parsed = parse_request(request(falsy, questions=questions) | {"videos": []})
    assert (parsed.state, parsed.questions["noul"].instructions) == (as_json, "")
    texts = [question.option_texts("no", "yes") for question in parsed.questions.values()]
    assert texts == [["dry", "yes"], ["no", "yes"], [f"a: {as_json}", "b: ", "c"]]


def test_levels_are_spelt_one_way_in_the_prompt_and_another_in_the_legend():
    (question,) = parse_questions({"q": {"type": "score", "criteria": [None, " ", {"b": 1, "a": [2, "é"]}]}}).values()
    assert question.option_texts("no", "yes") == ["null", " ", '{"b": 1, "a": [2, "é"]}']
    assert list(make_answer(question, [1, 0, 0])["legend"].values()) == ["null", " ", '{"a":[2,"é"],"b":1}']


def test_each_use_of_an_asset_in_the_states_values_adds_its_image():
    first, short, long = (picture(8, 8, seed) for seed in range(3))
    state = {"<a>": "<a>b, <a>", "more": ["<a>"]}
    parsed = parse_request(request(state, [first]) | {"assets": {"<a>": short, "<a>b": long}})
    assert parsed.state == '{"<a>": "[image 2], [image 3]", "more": ["[image 4]"]}'
    assert parsed.pictures == parse_request(request(images=[first, long, short, short])).pictures


def test_answers_of_each_type():
    questions = parse_questions(QUESTIONS)
    tie = make_answer(questions["scene"], [0.0, 0.5, 0.5])
    assert tie == {
        "type": "choice",
        "choice": "harbor",
        "probabilities": {"airport": 0.0, "harbor": 0.5, "farmland": 0.5},
        "confidence": pytest.approx(0.36907, abs=1e-5),
    }
    assert make_answer(questions["car"], [0.25, 0.75]) == {"type": "noul", "noul": 0.75}
    score = make_answer(questions["damage"], [0.5, 0.25, 0.25])
    assert (score["score"], score["legend"]) == (0.75, {"0": "none", "1": "minor", "2": "major"})
