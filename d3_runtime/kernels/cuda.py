"""The CUDA kernels, each with the signature of its twin in `plain`.

Each imports its library when called, so that a missing or broken one costs only its own operation.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.segments import Segments

# Up to here a pass is bound by the host's launches, so the delta rule's one-launch form is the cheaper.
STEPWISE_LONGEST, STEPWISE_TOTAL = 256, 1024

DeltaResult = tuple[Tensor, Tensor | None]


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    from fla.modules.norm.layernorm import rms_norm

    return rms_norm(x, scale, None, eps=eps)


def add_rms_norm(x: Tensor, residual: Tensor, scale: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    from fla.modules.norm.layernorm import rms_norm

    return rms_norm(x, scale, None, residual=residual, eps=eps, prenorm=True)


def add_layer_norm(x: Tensor, residual: Tensor, scale: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    from fla.modules.norm.layernorm import layer_norm

    return layer_norm(x, scale, bias, residual=residual, eps=eps, prenorm=True)


def gated_rms_norm(x: Tensor, gate: Tensor, scale: Tensor, eps: float) -> Tensor:
    from fla.modules.norm.fused_norm_gate import rms_norm_gated

    return rms_norm_gated(x, gate, scale, None, activation="swish", eps=eps)


def swiglu(gate: Tensor, x: Tensor) -> Tensor:
    from fla.modules.activations import swiglu

    return swiglu(gate, x)


def sigmoid_gate(gate: Tensor, x: Tensor) -> Tensor:
    from fla.modules.activations import sigmoidglu

    return sigmoidglu(gate, x)


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    from fla.modules.rotary import rotary_embedding

    # With one sequence and no offset, a token takes the row of the tables that has its own number.
    cos, sin = rotation.tables(x.dtype)
    return rotary_embedding(x.contiguous()[None], cos, sin, inplace=not x.requires_grad)[0]


def causal_conv(x: Tensor, weight: Tensor, segments: Segments, widths: Sequence[int]) -> Sequence[Tensor]:
    from fla.modules.causal_conv1d import causal_conv1d

    # A launch for each part leaves each contiguous. As slices of one output, the delta rule would copy them all.
    parts = zip(x[None].split(list(widths), dim=-1), weight.split(list(widths)), strict=True)
    return [causal_conv1d(x=part, weight=taps, activation="silu", **_chunks(segments))[0][0] for part, taps in parts]


def causal_conv_compiled(x: Tensor, weight: Tensor, segments: Segments, widths: Sequence[int]) -> Sequence[Tensor]:
    from causal_conv1d import causal_conv1d_fn

    # It takes [batch, channels, tokens], and honours `seq_idx` only when channels are last in memory.
    parts = zip(x[None].mT.split(list(widths), dim=1), weight.split(list(widths)), strict=True)
    sequences = segments.sequence_of_token[None]
    return [causal_conv1d_fn(part, taps, seq_idx=sequences, activation="silu")[0].T for part, taps in parts]


def delta_rule(*arguments: Any) -> DeltaResult:
    """Stepwise for a short pass, in one launch. In chunks, which take eight, for a long one."""
    *_, segments, _, _ = arguments
    is_short = segments.longest <= STEPWISE_LONGEST and segments.total <= STEPWISE_TOTAL
    return stepwise_delta_rule(*arguments) if is_short else chunked_delta_rule(*arguments)


def stepwise_delta_rule(*arguments: Any) -> DeltaResult:
    """It has no gradient."""
    from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule

    return _call_delta_rule(fused_recurrent_gated_delta_rule, *arguments)


def chunked_delta_rule(*arguments: Any) -> DeltaResult:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    *_, segments, _, _ = arguments
    return _call_delta_rule(functools.partial(chunk_gated_delta_rule, **_chunks(segments)), *arguments)


def _call_delta_rule(
    kernel: Callable[..., DeltaResult],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    a_log: Tensor,
    dt_bias: Tensor,
    segments: Segments,
    initial: Tensor | None,
    keep_final: bool,
) -> DeltaResult:
    out, final = kernel(
        q[None],
        k[None],
        v[None],
        g=a[None],
        beta=b[None],
        A_log=a_log,
        dt_bias=dt_bias,
        use_gate_in_kernel=True,
        use_beta_sigmoid_in_kernel=True,
        use_qk_l2norm_in_kernel=True,
        initial_state=initial,
        output_final_state=keep_final,
        cu_seqlens=segments.offsets,
    )
    return out[0], final


def _chunks(segments: Segments) -> dict[str, Tensor]:
    return {
        "cu_seqlens": segments.offsets,
        "cu_seqlens_cpu": segments.offsets_cpu,
        "chunk_indices": segments.chunk_indices,
    }


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Segments, keys: Segments, causal: bool) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    options: dict[str, Any] = {"window_size": (-1, 0) if causal else (-1, -1)}
    if _takes_grouped_heads(varlen_attn):
        # Also for equal heads. Without it, Hopper sends queries of over 128 tokens to cuDNN, and the rest to flash.
        options["enable_gqa"] = True
    elif (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    out = varlen_attn(q, k, v, queries.offsets, keys.offsets, queries.longest, keys.longest, **options)
    assert isinstance(out, Tensor)
    return out


@functools.cache
def _takes_grouped_heads(varlen_attn: Callable[..., Any]) -> bool:
    """Torch 2.11 does not."""
    return "enable_gqa" in inspect.signature(varlen_attn).parameters
