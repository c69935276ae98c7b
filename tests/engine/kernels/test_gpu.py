"""Run with `pytest -m gpu` where there is a CUDA device and the cuda extra."""

import numpy as np
import pytest
import torch

import d3_runtime
import eojev
from d3_runtime.families.hybrid.config import BackboneConfig
from d3_runtime.kernels.probes import disagreement
from d3_runtime.kernels.selection import cuda_candidates
from d3_runtime.local.placement import Placement
from tests.conftest import SMOLVLM
from tests.engine.cases import flatten, largest_difference, picture, request
from tests.support.checkpoints import SHAPES, backbone_config
from tests.support.stock import StockReader

pytestmark = pytest.mark.gpu
CASES = [request(images=[picture(256 + 32 * seed, 256, seed)]) for seed in range(12)] + [request()]


def probabilities(model):
    return np.concatenate([flatten(response["answers"]) for response in model.decide(CASES)])


@pytest.mark.parametrize("shape", SHAPES)
def test_every_cuda_kernel_agrees_with_its_twin(shape):
    placement = Placement.choose("cuda")
    heads = BackboneConfig(**backbone_config(SHAPES[shape])).shapes()
    candidates = cuda_candidates(placement)
    assert "delta_rule" in candidates, "install the cuda extra"
    for operation, kernels in candidates.items():
        for kernel in kernels:
            assert disagreement(operation, kernel, placement, heads) is None, kernel.__name__


@pytest.mark.parametrize("layout", ["checkpoint", "causal_checkpoint", "ultra_checkpoint"])
def test_float32_is_exact_and_bfloat16_as_close_as_the_stock_model(layout, request):
    folder = request.getfixturevalue(layout)
    exact = probabilities(eojev.load(folder, device="cpu", dtype="float32"))
    assert np.abs(probabilities(eojev.load(folder, dtype="float32")) - exact).max() < 1e-4
    stock = StockReader.from_folder(folder, torch.bfloat16, "cuda")
    theirs = np.concatenate([p for case in CASES for p in stock.probabilities(case)])
    assert np.abs(probabilities(eojev.load(folder)) - exact).mean() <= 1.5 * np.abs(theirs - exact).mean()
    assert np.abs(probabilities(eojev.load(folder, quantize="int8")) - exact).mean() < 0.035


def test_a_pass_never_waits_for_the_device(checkpoint):
    model = eojev.load(checkpoint)
    prompts = [prompt for case in CASES for prompt in model.writer.prompts(model.parse(case))]
    model.decide(CASES)
    model.forget()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.no_grad():
            assert len(model._forward(prompts)) == len(prompts)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_real_out_of_memory_shrinks_the_budget(checkpoint):
    model = eojev.load(checkpoint)
    model.decide(CASES[:1])
    model.budget.tokens = generous = 10**6
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 128 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert len(model.decide([request(f"State {n}") for n in range(1500)])) == 1500
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert model.budget.tokens < generous


def test_smolvlm_gives_the_answers_of_the_cpu(smolvlm):
    on_gpu = eojev.load(SMOLVLM, dtype="float32").decide(CASES[:1])[0]["answers"]
    assert largest_difference(on_gpu, smolvlm.decide(CASES[:1])[0]["answers"]) < 1e-2


def test_an_encoder_gives_the_features_of_the_cpu(encoder):
    def features(**placement):
        found = d3_runtime.load_encoder(encoder, **placement).image_features([case["images"] for case in CASES[:4]])
        return np.array([each["fast"] for each in found])

    exact = features(device="cpu", dtype="float32")
    assert features(dtype="float32") == pytest.approx(exact, abs=2e-3)  # cuDNN convolves in TF32.
    assert features() == pytest.approx(exact, abs=0.05, rel=0.05)


def test_an_image_text_model_gives_the_answers_of_the_cpu(matcher):
    def answers(**placement):
        questions = {"q": {"type": "choice", "criteria": ["sea", "town", "forest"]}}
        return eojev.load(matcher, **placement).system_one("", questions, CASES[0]["images"])["answers"]

    exact = answers(device="cpu", dtype="float32")
    assert largest_difference(answers(dtype="float32"), exact) < 2e-3
    assert largest_difference(answers(), exact) < 0.05
