"""What every model must do, whatever is behind it."""

import json

import numpy as np
import pytest

from d3_runtime import RequestError, distribution
from tests.engine.cases import QUESTIONS, flatten, largest_difference, picture, request


@pytest.fixture(params=["model", "smolvlm"])
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("images", [0, 1, 2])
def test_a_response_is_plain_json_with_a_distribution_per_question(any_model, images):
    response = any_model.system_one({"gsd": 0.3}, QUESTIONS, [picture(90, 60, seed) for seed in range(images)])
    assert json.loads(json.dumps(response, allow_nan=False)) == response
    assert list(response) == ["model", "answers", "usage"]
    assert response["usage"]["input_tokens"] > 64 * images * len(QUESTIONS)
    assert [answer["type"] for answer in response["answers"].values()] == ["choice", "noul", "score"]
    for answer in response["answers"].values():
        assert sum(distribution(answer).values()) == pytest.approx(1)


def test_responses_keep_their_order_and_ignore_each_other(any_model):
    cases = [request(images=[picture(90, 60, 1)]), request("No image."), request(images=[picture(90, 60, 0)])]
    together = any_model.decide(iter(cases))
    for case, response in zip(cases, together, strict=True):
        assert largest_difference(any_model.system_one(**case)["answers"], response["answers"]) < 1e-4
    assert largest_difference(together[0]["answers"], together[2]["answers"]) > 1e-3
    assert any_model.decide([]) == []


def test_averaging_over_option_order(any_model):
    def ask(options, **settings):
        questions = {"q": {"type": "choice", "instructions": "Which?", "criteria": options}}
        return flatten(any_model.system_one("A coast.", questions, **settings)["answers"])

    options = ["sea", "land", "cloud"]
    expected = (ask(options) + ask(options[::-1])[::-1]) / 2
    assert np.allclose(ask(options, permutation_average=True), expected, atol=1e-4)


def test_a_single_option_is_certain(any_model):
    answer = any_model.system_one(questions={"q": {"type": "choice", "criteria": ["only"]}})["answers"]["q"]
    assert answer == {"type": "choice", "choice": "only", "probabilities": {"only": 1.0}, "confidence": 1.0}


def test_a_bad_request_is_numbered(any_model):
    with pytest.raises(RequestError, match="request 1: question 'q'"):
        any_model.decide([request(), request(questions={"q": {"type": "box"}})])


def test_the_notebook_view_has_bars_and_escapes_text(model):
    markup = "<script>alert(1)</script>"
    html = model.system_one(questions={markup: {"type": "score", "criteria": [markup, "b"]}})._repr_html_()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 2
    assert html.count("<div") == 2
