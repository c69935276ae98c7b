"""The CUDA kernels, each with the signature of its twin in `plain`.

Each imports its library when called, so that a missing or broken one costs only its own operation.
"""

from torch import Tensor

from d3_runtime.kernels.segments import Segments


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    from fla.modules.norm.layernorm import rms_norm

    return rms_norm(x, scale, None, eps=eps)


def gated_rms_norm(x: Tensor, gate: Tensor, scale: Tensor, eps: float) -> Tensor:
    from fla.modules.norm.fused_norm_gate import rms_norm_gated

    return rms_norm_gated(x, gate, scale, None, activation="swish", eps=eps)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    from fla.modules.activations import swiglu

    return swiglu(gate, up)


def causal_conv(x: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    from fla.modules.causal_conv1d import causal_conv1d

    out, _ = causal_conv1d(
        x=x[None], weight=weight, activation="silu", cu_seqlens=segments.offsets, cu_seqlens_cpu=segments.offsets_cpu
    )
    return out[0]


def causal_conv_compiled(x: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    from causal_conv1d import causal_conv1d_fn

    # It takes [batch, channels, tokens], and honours `seq_idx` only when channels are last in memory.
    out = causal_conv1d_fn(x[None].mT, weight, seq_idx=segments.sequence_of_token[None], activation="silu")
    return out[0].T


def delta_rule(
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
) -> tuple[Tensor, Tensor | None]:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    out, final = chunk_gated_delta_rule(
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
        cu_seqlens_cpu=segments.offsets_cpu,
    )
    return out[0], final


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Segments, keys: Segments, causal: bool) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    if (group := q.shape[1] // k.shape[1]) > 1:  # Torch 2.11 has no `enable_gqa` here.
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    window = (-1, 0) if causal else (-1, -1)
    out = varlen_attn(q, k, v, queries.offsets, keys.offsets, queries.longest, keys.longest, window_size=window)
    assert isinstance(out, Tensor)
    return out
