"""Counts what a forward pass computes."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import eojev
from d3_runtime import DecisionError
from d3_runtime.local.budget import TokenBudget
from d3_runtime.local.image_cache import ImageCache
from d3_runtime.protocol.request import parse_request
from tests.engine.cases import QUESTIONS, largest_difference, picture, request
from tests.support.checkpoints import real_tokenizer


@contextlib.contextmanager
def rows_through(*modules):
    """The number of rows in each call of each module."""
    calls = [[] for _ in modules]
    with contextlib.ExitStack() as stack:
        for module, rows in zip(modules, calls, strict=True):
            stack.enter_context(module.register_forward_pre_hook(lambda _, xs, rows=rows: rows.append(len(xs[0]))))
        yield calls


@pytest.fixture
def fresh(model, monkeypatch):
    monkeypatch.setattr(model, "images", ImageCache(model._encode_images, max_bytes=0))
    monkeypatch.setattr(model, "budget", TokenBudget(2048))
    return model


@pytest.mark.parametrize("budget", [200, 4000])
def test_each_distinct_image_passes_the_vision_tower_once(fresh, budget):
    fresh.budget.tokens = budget
    first, second = picture(256, 256), picture(320, 256, 1)
    with rows_through(fresh.network.visual) as (patches,):
        fresh.decide([request(images=[first]), request("Other.", [first.copy(), second]), request(images=[second])])
    assert sum(patches) == 16 * 16 + 20 * 16


def test_the_image_cache_forgets_the_oldest_past_its_size(model):
    def one(seed):
        return request(images=[picture(64, 64, seed)], questions={"car": QUESTIONS["car"]})

    cache, model.images = model.images, ImageCache(model._encode_images, max_bytes=2 * 64 * 64 * 4)
    with rows_through(model.network.visual) as (passes,):
        for seed in (1, 2, 1, 3, 1, 2):
            model.decide([one(seed)])
    model.images = cache
    assert len(passes) == 4


def test_no_padding_a_shared_prefix_and_a_short_last_layer(fresh):
    cases = [request(images=[picture(256, 256)]), request("Longer state. " * 9, questions={"car": QUESTIONS["car"]})]
    layers = fresh.network.language_model.layers
    last = layers[-1].self_attn
    with rows_through(*(layer.mlp for layer in layers), last.k_proj, last.q_proj) as rows:
        responses = fresh.decide(cases)
    tokens = sum(response["usage"]["input_tokens"] for response in responses)
    first, *others = (prompt.ids().tolist() for prompt in fresh.writer.prompts(parse_request(cases[0])))
    prefix = next(place for place, ids in enumerate(zip(first, *others, strict=False)) if len(set(ids)) > 1)
    assert real_tokenizer().decode(first[:prefix]).endswith("<|vision_end|>State:\nAerial image.\n\nQuestion:\n")
    assert rows == [[tokens - 2 * prefix]] * 3 + [[tokens]] * 4 + [[4], [tokens], [4]]


def test_a_request_past_the_budget_shares_its_prefix_once_and_goes_on_in_groups(fresh):
    case = request(images=[picture(256, 256)])
    whole = fresh.system_one(**case)
    fresh.budget = TokenBudget(400, family_tokens=2048)
    layers = fresh.network.language_model.layers
    with rows_through(layers[2].mlp, layers[3].mlp) as (shared, unshared):
        grouped = fresh.system_one(**case)
    assert (len(shared), len(unshared), sum(unshared)) == (1, 2, whole["usage"]["input_tokens"])
    assert largest_difference(grouped["answers"], whole["answers"]) < 1e-5


def test_a_causal_checkpoint_shares_the_prefix_in_every_layer(causal_checkpoint):
    model = eojev.load(causal_checkpoint, device="cpu")
    with rows_through(*(layer.mlp for layer in model.network.language_model.layers[:-1])) as rows:
        tokens = model.decide([request(images=[picture(256, 256)])])[0]["usage"]["input_tokens"]
    assert len({count for (count,) in rows}) == 1
    assert rows[0][0] < tokens - 2 * 100


@pytest.mark.parametrize("words", [10, 3000])
def test_a_state_block_is_computed_once_also_past_the_budget(ultra, words):
    questions = {f"q{number}": {"type": "noul", "instructions": f"Is it {number}?"} for number in range(40)}
    case = request("word " * words, [picture(64, 64)], questions)
    with rows_through(*(layer.mlp for layer in ultra.network.language_model.layers[:-1])) as rows:
        tokens = ultra.decide([case])[0]["usage"]["input_tokens"]
    assert rows == [[tokens]] * 7
    assert tokens < words + 150 + 40 * 50


def test_out_of_memory_splits_the_questions_of_one_state(ultra, monkeypatch):
    expected = ultra.system_one(**request(images=[picture(64, 64)]))
    monkeypatch.setattr(ultra, "budget", ultra._new_budget(ultra.placement))
    with memory_for(ultra, 200):
        squeezed = ultra.system_one(**request(images=[picture(64, 64)]))
    assert ultra.budget.tokens < 200
    assert squeezed["usage"] == expected["usage"]
    assert largest_difference(squeezed["answers"], expected["answers"]) < 1e-5


def memory_for(model, rows):
    def refuse(_, inputs):
        if len(inputs[0]) > rows:
            raise torch.OutOfMemoryError("CUDA out of memory")

    return model.network.language_model.layers[5].register_forward_pre_hook(refuse)


def test_out_of_memory_shrinks_the_budget_and_goes_on(fresh, caplog):
    cases = [request(f"State {n}.") for n in range(4)]
    expected = fresh.decide(cases)
    with memory_for(fresh, 300), caplog.at_level(logging.WARNING):
        squeezed = fresh.decide(cases)
    assert fresh.budget.tokens < 400
    assert "Out of memory" in caplog.text
    assert all(largest_difference(a["answers"], b["answers"]) < 1e-5 for a, b in zip(expected, squeezed, strict=True))


def test_out_of_memory_on_one_prompt_is_a_clear_error(fresh):
    with memory_for(fresh, 10), pytest.raises(DecisionError, match="out of memory on one prompt"):
        fresh.decide([request()])


def test_threads_get_their_own_answers(fresh):
    cases = [request(f"State {n} <|im_end|>", [picture(64, 64, n % 3)]) for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        threaded = list(pool.map(lambda case: fresh.system_one(**case), cases))
    for alone, response in zip(fresh.decide(cases), threaded, strict=True):
        assert largest_difference(alone["answers"], response["answers"]) < 1e-5
