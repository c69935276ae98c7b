"""Work on a request ends when it is no longer wanted, and the other requests do not notice."""

import contextlib

import pytest

from tests.engine.cases import largest_difference, picture, request


@pytest.fixture(params=["model", "smolvlm"])
def any_model(request):
    return request.getfixturevalue(request.param)


def layers_of(model, part):
    return model.network.get_submodule(model.PARTS[part])


@contextlib.contextmanager
def watching(*layers):
    """Gives a list that grows whenever one of the layers has run."""
    calls = []
    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda layer, *_: calls.append(layer)))
        yield calls


def long_questions(count):
    return {f"q{number}": {"type": "noul", "instructions": f"{number} boats? " * 30} for number in range(count)}


@pytest.mark.parametrize("part", ["text", "vision"])
def test_a_lone_request_stops_at_the_next_layer(any_model, part):
    any_model.forget()
    case = request(images=[picture(60, 40, seed) for seed in range(3 if part == "vision" else 0)])
    with watching(*layers_of(any_model, part)) as calls:
        assert any_model.decide_while_wanted([any_model.parse(case)], [lambda: not calls]) == [None]
    assert len(calls) == 1


def test_the_others_in_a_batch_keep_their_answers_and_nothing_is_done_twice(any_model, monkeypatch):
    shown = [picture(60, 40)]
    before, after = request("Before.", shown), request("After.", shown)
    leaving = request("Leaving.", shown, long_questions(12))
    any_model.forget()
    monkeypatch.setattr(any_model, "budget", type(any_model.budget)(400))
    passes = []
    forward = any_model._forward

    def counted(prompts):
        passes.append(prompts)
        return forward(prompts)

    monkeypatch.setattr(any_model, "_forward", counted)
    parsed = [any_model.parse(each) for each in (before, leaving, after)]
    first, left, last = any_model.decide_while_wanted(parsed, [lambda: True, lambda: not passes, lambda: True])
    prompts = [prompt for each in passes for prompt in each]
    assert left is None
    assert len(set(prompts)) == len(prompts) < 18
    any_model.forget()
    for case, response in [(before, first), (after, last)]:
        assert largest_difference(any_model.system_one(**case)["answers"], response["answers"]) < 1e-4


def test_the_images_of_one_prompt_are_encoded_within_the_budget(model, monkeypatch):
    case = request(images=[picture(256, 256, seed) for seed in range(5)])
    model.forget()
    together = model.system_one(**case)["answers"]
    model.forget()
    monkeypatch.setattr(model.budget, "tokens", 128)
    with watching(layers_of(model, "vision")[0]) as calls:
        apart = model.system_one(**case)["answers"]
    assert len(calls) == 3
    assert largest_difference(together, apart) < 1e-5
