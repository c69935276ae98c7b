"""The plain kernels against their definitions, and the choice among faster twins."""

import logging

import pytest
import torch
import torch.nn.functional as F

from d3_runtime.kernels import cuda, plain, selection
from d3_runtime.kernels.segments import Segments
from d3_runtime.kernels.target import AttentionShape, DeltaShape, Shapes, Target

CPU = Target(torch.device("cpu"), torch.float32)
SHAPES = Shapes(48, 96, AttentionShape(4, 2, 64, 8), DeltaShape(1, 2, 32, 32, 4), AttentionShape(2, 2, 24, 12))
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
    torch.testing.assert_close(plain.causal_conv(x, weight, SEGMENTS, (2, 3)), torch.cat(expected).split((2, 3), 1))


def test_a_cpu_never_gets_a_cuda_kernel():
    chosen = vars(selection.select_kernels(CPU, SHAPES, 0)).values()
    assert cuda.__name__ not in {kernel.__module__ for kernel in chosen}


def forgets_the_state(*arguments):
    return plain.delta_rule(*arguments[:-2], None, arguments[-1])


def crashes(*arguments):
    raise RuntimeError("no kernel image is available")


def leaks_between_sequences(x, weight, segments, widths):
    return plain.causal_conv(x, weight, Segments.of([segments.total], x.device), widths)


def ignores_causality(*arguments):
    return plain.attention(*arguments[:-1], False)


def fails_on_long_queries(q, k, v, queries, keys, causal):
    return plain.attention(q, k, v, queries, keys, causal) * (queries.longest <= 128)


def ignores_strides(q, k, v, *others):
    return plain.attention(*(x.as_strided(x.shape, torch.empty(x.shape).stride()) for x in (q, k, v)), *others)


@pytest.mark.parametrize(
    ("operation", "kernel", "reason"),
    [
        ("delta_rule", forgets_the_state, "differs from plain torch"),
        ("causal_conv", leaks_between_sequences, "differs from plain torch"),
        ("attention", ignores_causality, "differs from plain torch"),
        ("attention", fails_on_long_queries, "differs from plain torch"),
        ("attention", ignores_strides, "differs from plain torch"),
        ("rotate", lambda x, rotation: x, "differs from plain torch"),
        ("swiglu", lambda gate, up: gate * torch.nan, "differs from plain torch"),
        ("rms_norm", crashes, "no kernel image"),
    ],
)
def test_a_wrong_kernel_is_replaced_by_its_twin_with_a_notice(operation, kernel, reason, caplog):
    half = Target(CPU.device, torch.bfloat16)
    with caplog.at_level(logging.WARNING):
        assert selection.first_sound(operation, [kernel], half, SHAPES) is getattr(plain, operation)
    assert reason in caplog.text


def test_the_next_sound_candidate_is_taken():
    def sound(gate, up):
        return gate * gate.sigmoid() * up

    assert selection.first_sound("swiglu", [crashes, sound], CPU, SHAPES) is sound
