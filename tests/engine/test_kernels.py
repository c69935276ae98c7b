import logging
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
import torch.nn.functional as F

import eojev
from d3_runtime import kernels, parse_request
from d3_runtime.families.hybrid.network import Network
from d3_runtime.families.hybrid.packing import pack
from d3_runtime.kernels import HeadShapes, Kernels, Segments, cpu, cuda, plain
from d3_runtime.local.placement import Placement
from tests.engine.cases import largest_difference, request

CPU = Placement(torch.device("cpu"), torch.float32)
LENGTHS = (1, 63, 64, 65, 2, 130, 47, 48, 49)
SEGMENTS = Segments.of(LENGTHS, CPU.device)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("decay_offset", [-4.0, 3.0])
def test_the_chunked_delta_rule_equals_the_recurrence(decay_offset):
    q, k = torch.randn(2, SEGMENTS.total, 2, 8)
    v, (a, b) = torch.randn(SEGMENTS.total, 4, 6), torch.randn(2, SEGMENTS.total, 4)
    a_log, dt_bias, initial = torch.randn(4) + decay_offset, torch.randn(4), torch.randn(len(LENGTHS), 4, 8, 6)
    out, final = plain.delta_rule(q, k, v, a, b, a_log, dt_bias, SEGMENTS, initial, True)

    q, k = (F.normalize(x, dim=-1).repeat_interleave(2, dim=1)[..., None] for x in (q, k))
    decay = (-a_log.exp() * F.softplus(a + dt_bias)).exp()
    for sequence, tokens in enumerate(torch.arange(SEGMENTS.total).split(LENGTHS)):
        state = initial[sequence]
        for t in tokens:
            state = state * decay[t, :, None, None]
            state = state + k[t] * (b[t, :, None].sigmoid() * (v[t] - (k[t] * state).sum(1)))[:, None]
            torch.testing.assert_close(out[t], (q[t] * state).sum(1) / 8**0.5, atol=1e-4, rtol=0)
        torch.testing.assert_close(final[sequence], state, atol=1e-4, rtol=0)


def test_the_convolution_keeps_sequences_apart():
    x, weight = torch.randn(SEGMENTS.total, 5), torch.randn(5, 4)
    expected = [F.silu(F.conv1d(F.pad(part.T, (3, 0)), weight[:, None], groups=5)).T for part in x.split(LENGTHS)]
    torch.testing.assert_close(plain.causal_conv(x, weight, SEGMENTS), torch.cat(expected))


@pytest.mark.parametrize("linear", [plain.linear, cpu.linear])
@pytest.mark.parametrize("outputs", [7, 1024, 2500])
def test_widening_in_blocks_equals_widening_at_once(linear, outputs):
    if linear is cpu.linear and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    x, weight, bias = torch.randn(2, 96, 9).mT, torch.randn(outputs, 96).bfloat16(), torch.randn(outputs)
    torch.testing.assert_close(linear(x, weight, bias), F.linear(x, weight.float(), bias), atol=1e-4, rtol=0)


def test_a_cpu_never_gets_a_cuda_kernel():
    chosen = vars(kernels.select_kernels(CPU, HeadShapes())).values()
    assert cuda.__name__ not in {kernel.__module__ for kernel in chosen}


def forgets_the_state(*arguments):
    return plain.delta_rule(*arguments[:-2], None, arguments[-1])


def crashes(*arguments):
    raise RuntimeError("no kernel image is available")


def leaks_between_sequences(x, weight, segments):
    return plain.causal_conv(x, weight, Segments.of([segments.total], x.device))


def ignores_causality(*arguments):
    return plain.attention(*arguments[:-1], False)


@pytest.mark.parametrize(
    ("operation", "kernel", "reason"),
    [
        ("delta_rule", forgets_the_state, "differs from plain torch"),
        ("causal_conv", leaks_between_sequences, "differs from plain torch"),
        ("attention", ignores_causality, "differs from plain torch"),
        ("swiglu", lambda gate, up: gate * torch.nan, "differs from plain torch"),
        ("rms_norm", crashes, "no kernel image"),
    ],
)
def test_a_wrong_kernel_is_replaced_by_its_twin_with_a_notice(operation, kernel, reason, caplog):
    half = Placement(CPU.device, torch.bfloat16)
    with caplog.at_level(logging.WARNING):
        assert kernels.first_sound(operation, [kernel], half, HeadShapes()) is getattr(plain, operation)
    assert reason in caplog.text


def test_the_next_sound_candidate_is_taken():
    def sound(gate, up):
        return gate * gate.sigmoid() * up

    assert kernels.first_sound("swiglu", [crashes, sound], CPU, HeadShapes()) is sound


@pytest.mark.skipif(not (find_spec("fla") and find_spec("triton")), reason="needs fla-core and Triton")
def test_our_fla_calls_under_the_triton_interpreter(checkpoint):
    command = [sys.executable, "-m", "tests.engine.interpret_fla", str(checkpoint)]
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    assert result.stdout.count("agrees") == 6


def test_fla_kernels_compile_for_ampere_and_hopper():
    pytest.importorskip("fla")
    result = subprocess.run([sys.executable, "-m", "tests.engine.compile_fla"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert [int(count) >= 8 for count in re.findall(r"sm_[89]0: (\d+)", result.stdout)] == [True, True]


def test_fused_projections_give_the_same_answers_from_the_same_memory(checkpoint, model):
    fused = eojev.load(checkpoint, device="cpu")
    fused.network.float().fuse()
    assert largest_difference(*(each.system_one(**request())["answers"] for each in (fused, model))) < 1e-5
    mlp = fused.network.language_model.layers[0].mlp
    assert mlp.gate_proj.weight.data_ptr() == mlp.stacked.data_ptr()


def test_the_decoder_never_reads_a_value_back_from_the_device(model):
    """A meta tensor has no values, so anything that would make a GPU and its host wait for each other fails."""
    prompts, meta = model.writer.prompts(parse_request(request(images=[]))), torch.device("meta")
    decoder = Network(Kernels(), model.backbone, model.causal).language_model
    hidden = decoder(pack(prompts, model.writer.image_id, model.causal, 4, meta), [], torch.float32)
    assert (hidden.device, len(hidden)) == (meta, len(prompts))
