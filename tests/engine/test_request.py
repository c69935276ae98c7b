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
        ({"type": "score", "criteria": ["low", " "]}, "empty"),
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
