"""Dtypes, 8-bit weights, and the memory that each needs."""

import logging

import numpy as np
import pytest
import torch

import eojev
from d3_runtime import Arithmetic, CheckpointError
from d3_runtime.kernels import cuda, selection
from d3_runtime.kernels.cpu import products
from d3_runtime.kernels.int8 import Int8Matrix
from d3_runtime.local import memory, placement
from d3_runtime.local.placement import Placement
from tests.conftest import SMOLVLM
from tests.engine.cases import flatten, picture, request
from tests.support.checkpoints import SHAPES, write_settings
from tests.support.stock import StockReader

CASES = [request(images=[picture(256, 256, seed)]) for seed in range(12)]


def probabilities(model, cases=CASES):
    return np.concatenate([flatten(response["answers"]) for response in model.decide(cases)])


@pytest.fixture(scope="module")
def exact(model):
    return probabilities(model)


@pytest.fixture(scope="module")
def stock_error(checkpoint, exact):
    stock = StockReader.from_folder(checkpoint, torch.bfloat16)
    return np.abs(np.concatenate([p for case in CASES for p in stock.probabilities(case)]) - exact).mean()


@pytest.fixture
def gpu(monkeypatch):
    """Pretends that there is one, of a given capability and with that many bytes free."""

    def plug_in(capability, free=80e9):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _=None: capability)
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _=None: (free, free))
        monkeypatch.setattr(torch.cuda, "memory_stats", lambda device=None: {})
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _=None: 0)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _=None: 0)
        monkeypatch.setattr(Placement, "current", lambda _: torch.cuda.device(-1))

    return plug_in


@pytest.fixture(scope="module")
def eo_jev_without_weights(tmp_path_factory):
    write_settings(folder := tmp_path_factory.mktemp("eo-jev"), SHAPES["eo-jev"])
    return folder


@pytest.mark.parametrize(("has_units", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_defaults_to_bfloat16_only_with_units_for_it(monkeypatch, has_units, expected):
    monkeypatch.setattr(placement, "has_bfloat16_units", lambda: has_units)
    chosen = Placement.choose("cpu")
    assert (chosen.dtype, chosen.quantize) == (expected, None)


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)])
def test_a_gpu_defaults_to_bfloat16_and_flash_attention_only_from_ampere_on(gpu, capability, expected):
    gpu(capability)
    chosen = Placement.choose()
    assert (str(chosen.device), chosen.dtype) == ("cuda:0", expected)
    assert (cuda.attention in selection.cuda_candidates(chosen).get("attention", ())) == (expected == torch.bfloat16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "no cuda:99"),
        ({"device": "gpu"}, "unknown device"),
        ({"dtype": "int8"}, "not a dtype.*--quantize int8"),
        ({"dtype": "float64"}, "unknown dtype"),
        ({"quantize": "int4"}, "unknown quantize 'int4'"),
    ],
)
def test_a_bad_device_or_arithmetic(checkpoint, options, message):
    with pytest.raises(CheckpointError, match=message):
        eojev.load(checkpoint, **options)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bits_are_at_least_as_close_to_float32_as_the_stock_model(checkpoint, exact, stock_error, dtype):
    assert 0 < np.abs(probabilities(eojev.load(checkpoint, device="cpu", dtype=dtype)) - exact).mean() <= stock_error


def test_bfloat16_without_units_is_as_close(checkpoint, exact, stock_error, monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16_units", lambda: False)
    emulated = probabilities(eojev.load(checkpoint, device="cpu", dtype="bfloat16"))
    assert 1e-4 < np.abs(emulated - exact).mean() <= stock_error


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_int8_moves_probabilities_a_little(checkpoint, exact, dtype):
    quantised = eojev.load(checkpoint, device="cpu", dtype=dtype, quantize="int8")
    assert quantised.arithmetic == Arithmetic(dtype, "int8")
    assert 1e-3 < np.abs(probabilities(quantised) - exact).mean() < 0.035
    layer = quantised.network.language_model.layers[0].mlp.up_proj
    assert (layer.matrix.values.dtype, layer.weight.is_meta) == (torch.int8, True)


def test_small_runs_in_bfloat16_and_int8(smolvlm):
    narrow = eojev.load(SMOLVLM, device="cpu", dtype="bfloat16", quantize="int8")
    cases = [request(images=[eojev.sample()])]
    assert 0 < np.abs(probabilities(narrow, cases) - probabilities(smolvlm, cases)).mean() < 0.035


def test_an_8_bit_weight_is_within_half_a_step_of_its_group():
    weight = torch.randn(5000, 384, generator=torch.Generator().manual_seed(0))
    weight[0], weight[1, 7] = 0, 500
    matrix = Int8Matrix.of(weight, weight.device)
    steps = weight.view(-1, 3, 128).abs().amax(-1, keepdim=True) / 127
    assert ((matrix.to(torch.float32) - weight).view(-1, 3, 128).abs() <= 0.5001 * steps).all()
    assert matrix.values.nbytes + matrix.scales.nbytes == Int8Matrix.bytes_for(weight)


def test_without_room_for_a_copy_the_weights_stay_as_stored(checkpoint, exact, monkeypatch):
    monkeypatch.setattr(memory, "spare_bytes", lambda _: 0)
    mapped = eojev.load(checkpoint, device="cpu", dtype="float32")
    assert mapped.network.language_model.layers[0].mlp.up_proj.matrix.dtype == torch.bfloat16
    assert np.abs(probabilities(mapped) - exact).max() < 1e-5


@pytest.mark.parametrize(
    ("free", "quantize", "message"),
    [
        (15.6e9, None, r"needs about 16\.7 GB, and cuda:0 has 15\.6 GB free.*--quantize int8\) it needs 9\.\d GB"),
        (7e9, None, r'Even in int8 it needs 9\.\d GB; try the model "small".*--device cpu'),
        (7e9, "int8", r"needs about 9\.\d GB"),
        (15.6e9, "int8", "has no model.safetensors"),
        (24e9, None, "has no model.safetensors"),
    ],
)
def test_a_small_card_is_told_what_fits_before_weights_are_fetched(
    gpu, eo_jev_without_weights, free, quantize, message
):
    gpu((7, 5), free)
    with pytest.raises(CheckpointError, match=message):
        eojev.load(eo_jev_without_weights, quantize=quantize)


def test_a_small_laptop_is_told_about_int8_but_not_given_it(eo_jev_without_weights, monkeypatch, caplog):
    monkeypatch.setattr(memory, "free_bytes", lambda _: 13e9)
    with caplog.at_level(logging.WARNING), pytest.raises(CheckpointError, match=r"has no model\.safetensors"):
        eojev.load(eo_jev_without_weights, device="cpu")
    assert "--quantize int8" in caplog.text


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("1000\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    assert memory.free_bytes(torch.device("cpu")) <= 1000


def test_moving_keeps_a_given_dtype_and_a_failed_move_keeps_the_model(checkpoint, exact, gpu):
    model = eojev.load(checkpoint, device="cpu", dtype="bfloat16")
    assert model.to(torch.float32).cpu().eval() is model
    gpu((9, 0), free=1000)
    with pytest.raises(CheckpointError, match="GB free"):
        model.cuda()
    assert np.abs(probabilities(model) - exact).max() < 1e-5
