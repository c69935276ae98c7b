"""The engine against transformers' two readings of the same random checkpoint, in float32."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from transformers.pipelines import PIPELINE_REGISTRY

import eojev
from d3_runtime.families.hybrid import layout, prompt
from d3_runtime.kernels import plain
from tests.engine.cases import QUESTIONS, flatten, largest_difference, picture, request
from tests.support.checkpoints import SHAPES, without_code_pointers, write_checkpoint
from tests.support.stock import StockReader, as_pipeline_input

TOLERANCE = 1e-5
ALL_OPTIONS = {"type": "choice", "instructions": "Which?", "criteria": {f"class {i}": None for i in range(255)}}
CASES = {
    "text": request(),
    "one question": request(questions={"car": QUESTIONS["car"]}),
    "one image": request(images=[picture(256, 256)]),
    "several images": request(images=[picture(25, 25), picture(300, 200, 1), picture(170, 530, 2)]),
    "same image twice": request(images=[picture(64, 64)] * 2),
    "255 options": request(images=[picture(64, 64)], questions={"all": ALL_OPTIONS, "car": QUESTIONS["car"]}),
    "json": request(
        state={"capteur": "Pléiades", "gsd": 0.5},
        questions={
            "a": {"type": "noul", "instructions": "Flooded?", "criteria": {"true": "wet", "false": "dry"}},
            "b": {"type": "choice", "instructions": {"pick": 1}, "criteria": {"x": {"n": [1]}, "y": None}},
        },
    ),
    "combining marks": request(state="ภาพถ่ายดาวเทียมของพื้นที่น้ำท่วมใกล้แม่น้ำ बाढ़ e\u0301"),
    "equal questions": request(questions={"a": QUESTIONS["car"], "b": QUESTIONS["car"]}),
}


@pytest.fixture(scope="module", params=["noncausal", "causal", "ultra"])
def readers(request, checkpoint, causal_checkpoint, ultra_checkpoint):
    folder = {"noncausal": checkpoint, "causal": causal_checkpoint, "ultra": ultra_checkpoint}[request.param]
    return eojev.load(folder, device="cpu", dtype="float32"), StockReader.from_folder(folder)


with_single_questions = pytest.mark.parametrize("readers", ["noncausal", "causal"], indirect=True)


def error(readers, case):
    ours, stock = readers
    return np.abs(flatten(ours.decide([case])[0]["answers"]) - np.concatenate(stock.probabilities(case))).max()


@pytest.mark.parametrize("name", CASES)
def test_matches_the_stock_model(readers, name, record_property):
    record_property("error", float(difference := error(readers, CASES[name])))
    assert difference < TOLERANCE


def test_matches_with_an_image_past_the_pixel_limit(readers):
    assert error(readers, request(images=[picture(1500, 1200)], questions={"car": QUESTIONS["car"]})) < TOLERANCE


def test_matches_with_defaults_for_state_and_instructions(readers):
    assert error(readers, request(state=None, questions={"q": {"type": "choice", "criteria": ["a", "b"]}})) < TOLERANCE


@with_single_questions
def test_matches_where_trunks_branches_and_prompts_end_around_a_chunk_of_64(readers, monkeypatch):
    seen = {"trunks": set(), "branches": set(), "prompts": set()}
    make_forked = layout.Forked.of

    def spy(families, *arguments):
        for trunk, branches in families:
            seen["trunks"].add(trunk)
            seen["branches"].update(branches)
            seen["prompts"].update(trunk + branch for branch in branches)
        return make_forked(families, *arguments)

    monkeypatch.setattr(layout.Forked, "of", spy)
    for extra in range(20):
        questions = {
            "short": {"type": "noul", "instructions": "Wet"},
            "long": {"type": "noul", "instructions": "Dry" + " a" * (14 + extra)},
        }
        for words in (6 + extra, 16):
            assert error(readers, request(state="a" + " a" * words, questions=questions)) < TOLERANCE
    assert {63, 64, 65} <= seen["trunks"] & seen["branches"]
    assert {127, 128, 129} <= seen["prompts"]


@pytest.mark.skipif("decision" not in PIPELINE_REGISTRY.supported_tasks, reason="the task came in transformers 5.23")
@with_single_questions
def test_matches_the_decision_pipeline_of_transformers(readers, tmp_path, record_property):
    ours, _ = readers
    folder = without_code_pointers(ours.checkpoint.folder, tmp_path)
    oracle = transformers.pipeline("decision", model=str(folder), dtype=torch.float32, device="cpu")
    assert type(oracle).__module__.startswith("transformers.")
    oracle.processor.tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder)
    oracle.tokenizer = oracle.processor.tokenizer
    for name, case in CASES.items():
        difference = largest_difference(ours.decide([case])[0]["answers"], oracle(as_pipeline_input(case)))
        record_property("error", float(difference))
        assert difference < TOLERANCE, name


def use_causal_mask(patch):
    def attend(self, kernels, q, k, v):
        return kernels.attention(q, k, v, self.prompts, self.prompts, True)

    patch.setattr(layout.Flat, "attend", attend)


def drop_recurrent_state(patch):
    def recur(self, kernels, per_token, per_head):
        return plain.delta_rule(*per_token, *per_head, self.segments, None, False)[0]

    patch.setattr(layout.Forked, "recur", recur)


def drop_convolution_tail(patch):
    def convolve(self, kernels, x, weight, widths):
        return plain.causal_conv(x, weight, self.segments, widths)

    patch.setattr(layout.Forked, "convolve", convolve)


def swap_image_rows_and_columns(patch):
    right = prompt.PromptWriter._span

    def wrong(self, *arguments):
        span = right(self, *arguments)
        return span._replace(positions=span.positions[[0, 2, 1]])

    patch.setattr(prompt.PromptWriter, "_span", wrong)


@pytest.mark.parametrize(
    "plant", [use_causal_mask, drop_recurrent_state, drop_convolution_tail, swap_image_rows_and_columns]
)
@pytest.mark.parametrize("readers", ["noncausal"], indirect=True)
def test_a_planted_bug_fails_parity(readers, plant, monkeypatch, record_property):
    plant(monkeypatch)
    record_property("error", float(difference := error(readers, CASES["several images"])))
    assert difference > 10 * TOLERANCE


@with_single_questions
def test_an_answer_does_not_depend_on_its_batch(readers):
    ours, _ = readers
    cases = list(CASES.values())
    for case, together in zip(cases, ours.decide(cases), strict=True):
        alone = {
            name: ours.system_one(case["state"], {name: question}, case["images"])["answers"][name]
            for name, question in case["questions"].items()
        }
        assert largest_difference(together["answers"], alone) < TOLERANCE


def test_the_fast_pass_is_the_stock_towers_fourth_block(tmp_path):
    folder = write_checkpoint(tmp_path, replace(SHAPES["tiny"], vision=(6, 48, 96, 2)))
    ours, stock = eojev.load(folder, device="cpu", dtype="float32"), StockReader.from_folder(folder)
    images = [picture(128, 128), picture(128, 128, 1)]
    inputs = stock.processor.image_processor(images=images, do_resize=False, return_tensors="pt")
    outputs = []
    stock.model.visual.blocks[3].register_forward_hook(lambda _, __, output: outputs.append(output))
    with torch.no_grad():
        stock.model.visual(inputs["pixel_values"], inputs["image_grid_thw"])
    deviation, mean = torch.std_mean(outputs[0].unflatten(0, (2, -1)), dim=1)
    expected = torch.cat([mean, deviation], dim=1).numpy()
    alone, empty, pair = ours.image_features([images[1:], [], images], fast=True)
    assert alone["fast"] == pytest.approx(expected[1], abs=1e-4)
    assert pair["fast"] == pytest.approx(expected.ravel(), abs=1e-4)
    assert empty == {}
