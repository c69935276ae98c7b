"""The CPU's fast kernels against their plain twins."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import eojev
from d3_runtime.kernels import plain, probes, selection
from d3_runtime.kernels.cpu import attention, fused, products
from d3_runtime.kernels.int8 import Int8Matrix
from d3_runtime.kernels.segments import Segments
from d3_runtime.kernels.target import AttentionShape, DeltaShape, Shapes, Target
from tests.engine.cases import largest_difference, picture, request

CPU = torch.device("cpu")
# No width is a multiple of a vector register's.
ODD = Shapes(53, 101, AttentionShape(6, 2, 42, 5), DeltaShape(2, 6, 20, 19, 4), AttentionShape(3, 3, 18, 9))
needs_onednn = pytest.mark.skipif(not products.has_onednn(), reason="needs an x86 build of torch with oneDNN")


def as_list(output):
    return [output] if torch.is_tensor(output) else [part for part in output if part is not None]


def widened(arguments):
    return [each.float().clone() if torch.is_tensor(each) else each for each in arguments]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kernel", fused.KERNELS, ids=lambda kernel: kernel.__name__)
def test_a_fused_kernel_is_its_twin_in_float32_rounded_once(kernel, dtype, monkeypatch):
    monkeypatch.setattr(probes, "SHORT", (1, 63, 64, 65, 2, 3, 130))
    for arguments in getattr(probes.Probes(Target(CPU, dtype), ODD, tokens=33), kernel.__name__)():
        expected = getattr(plain, kernel.__name__)(*widened(arguments))
        for got, want in zip(as_list(kernel(*arguments)), as_list(expected), strict=True):
            rounding = 2**-8 if got.dtype == torch.bfloat16 else 1e-5
            torch.testing.assert_close(got.float(), want, rtol=rounding, atol=1e-5)


def test_the_sigmoid_holds_over_the_whole_range_and_faults_stay_visible():
    gate = torch.cat([torch.linspace(-120, 120, 100_001), torch.tensor([-3e38, 3e38, -torch.inf, torch.inf])])[None]
    torch.testing.assert_close(fused.sigmoid_gate(gate, torch.ones_like(gate)), gate.sigmoid(), rtol=1e-5, atol=1e-30)
    for dtype in (torch.float32, torch.bfloat16):
        broken, ones = torch.full((1, 40), torch.nan, dtype=dtype), torch.ones(1, 40, dtype=dtype)
        assert fused.sigmoid_gate(broken, ones).isnan().all()
        assert fused.swiglu(ones, broken).isnan().all()


def test_bfloat16_is_rounded_as_torch_rounds_it():
    values = torch.randint(-127, 128, (64, 4, 128), dtype=torch.int8, generator=torch.Generator().manual_seed(0))
    weight = Int8Matrix(values, torch.arange(1.0, 257).view(64, 4, 1) / 64)  # Many products are ties.
    for dtype in (torch.float32, torch.bfloat16):
        assert torch.equal(fused.expand(weight, dtype), weight.to(dtype))


@needs_onednn
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("sharpness", [1, 30])
def test_attention_in_blocks_equals_the_plain_twin(dtype, sharpness, monkeypatch):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 50_000)
    monkeypatch.setattr(attention, "WORTH_ITS_CALLS", 0)
    monkeypatch.setattr(attention, "beats_torch", lambda: True)
    monkeypatch.setattr(probes, "LONG", (2, 400, 1, 257))
    for q, *others in probes.Probes(Target(CPU, dtype), ODD).attention():
        arguments = (sharpness * q, *others)
        got, want = attention.attention(*arguments), plain.attention(*widened(arguments))
        torch.testing.assert_close(got.float(), want, rtol=0, atol=0.03 if dtype == torch.bfloat16 else 2e-4)


def test_softmax_of_rows_that_are_all_far_below_zero_or_hold_a_fault():
    scores = torch.tensor([[-900.0, -901, -5000], [0.0, -0.0, 700], [1, torch.nan, 2]]).repeat(1, 13)
    got = fused.softmax(scores.clone(), 0.5, torch.float32)
    torch.testing.assert_close(got, (0.5 * scores).softmax(-1), equal_nan=True)


def test_a_strong_decay_and_a_zero_key_stay_finite():
    segments = Segments.of([70], CPU)
    q, k, v = torch.randn(3, 70, 1, 8, generator=torch.Generator().manual_seed(0))
    k[5] = 0
    a = torch.linspace(-200, 200, 70)[:, None]
    arguments = (q, k, v, a, a.flip(0), torch.tensor([-4.0]), torch.zeros(1), segments, None, True)
    torch.testing.assert_close(fused.delta_rule(*arguments), plain.delta_rule(*arguments), rtol=0, atol=1e-4)


@pytest.mark.parametrize("linear", [plain.linear, pytest.param(products.linear, marks=needs_onednn)])
@pytest.mark.parametrize("outputs", [7, 1024, 2500])
def test_expanding_in_blocks_equals_expanding_at_once(linear, outputs):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 96, 9).mT, torch.randn(outputs, 96).bfloat16(), torch.randn(outputs)
    for matrix in (weight, Int8Matrix.of(weight, CPU)):
        expected = F.linear(x, matrix.to(torch.float32), bias)
        torch.testing.assert_close(linear(x, matrix, bias), expected, atol=1e-4, rtol=0)


@needs_onednn
@pytest.mark.parametrize("rows", [1, 255, 700])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("prefers_onednn", [False, True])
def test_a_packed_matrix_serves_any_number_of_rows(monkeypatch, rows, dtype, prefers_onednn):
    products.has_bfloat16_units()  # It is remembered, and must be that of this machine.
    monkeypatch.setattr(products, "prefers_onednn", lambda: prefers_onednn)
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 100).to(dtype), torch.randn(70, 100).bfloat16()
    got = products.linear(x, products.pack(weight, dtype), None)
    torch.testing.assert_close(got, F.linear(x.float(), weight.float()).to(dtype), atol=1e-4, rtol=2**-7)


def test_the_fast_kernels_are_the_default_and_give_the_plain_ones_answers(checkpoint, model):
    chosen = model.network.language_model.layers[0].mlp.kernels
    assert all(getattr(chosen, kernel.__name__) is kernel for kernel in fused.KERNELS)
    slow = eojev.load(checkpoint, device="cpu", dtype="float32").for_training()
    assert slow.network.language_model.layers[0].mlp.kernels == selection.Kernels()
    case = request(images=[picture(90, 60)])
    assert largest_difference(model.system_one(**case)["answers"], slow.system_one(**case)["answers"]) < 1e-5


def test_numba_leaves_torchs_thread_count_alone():
    script = (
        "import torch; from d3_runtime.kernels.cpu import fused; "
        "fused.gelu(torch.ones(4, 4)); print(torch.get_num_threads())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == "1"
