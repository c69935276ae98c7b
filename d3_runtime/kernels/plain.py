"""Every operation in plain torch. These run on any device, and define what the fast kernels must compute."""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from d3_runtime.kernels.int8 import Matrix
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.segments import Segments

# On a CPU, a block this tall is expanded into the cache and multiplied from there.
BLOCK_ROWS = 1024
DELTA_CHUNK = 48
L2_NORM_EPS = 1e-6


def expand(weight: Matrix, dtype: torch.dtype) -> Tensor:
    return weight.to(dtype)


def linear(
    x: Tensor,
    weight: Matrix,
    bias: Tensor | None,
    *,
    product: Callable[..., Tensor] = F.linear,
    expand: Callable[[Matrix, torch.dtype], Tensor] = expand,
) -> Tensor:
    """`x @ weight.T + bias` in the dtype of `x`. A narrower `weight` is expanded only for the time of its product."""
    if isinstance(weight, Tensor) and weight.dtype == x.dtype:
        return product(x, weight, bias)
    if len(weight) <= BLOCK_ROWS or not x.is_cpu:
        return product(x, expand(weight, x.dtype), bias)
    out = x.new_empty(*x.shape[:-1], len(weight))
    for start in range(0, len(weight), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        out[..., rows] = product(x, expand(weight[rows], x.dtype), None if bias is None else bias[rows])
    return out


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    return _over_length(x.float(), 1 / x.shape[-1], eps).mul_(scale).to(x.dtype)


def add_rms_norm(x: Tensor, residual: Tensor, scale: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The norm of `residual + x` in the dtype of `x`, and that sum itself, which stays in float32."""
    total = residual + x
    return rms_norm(total, scale, eps).to(x.dtype), total


def add_layer_norm(x: Tensor, residual: Tensor, scale: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = residual + x
    return F.layer_norm(total, scale.shape, scale, bias, eps).to(x.dtype), total


def gated_rms_norm(x: Tensor, gate: Tensor, scale: Tensor, eps: float) -> Tensor:
    return rms_norm(x.float(), scale, eps).mul_(F.silu(gate.float())).to(x.dtype)


def swiglu(gate: Tensor, x: Tensor) -> Tensor:
    return F.silu(gate).mul_(x)


def sigmoid_gate(gate: Tensor, x: Tensor) -> Tensor:
    return gate.sigmoid() * x


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    """Turn the leading channels of x [tokens, heads, size]. Channel i pairs with channel i + pairs.

    The faster twins write the result over `x`.
    """
    cos, sin = rotation.cos[:, None], rotation.sin[:, None]
    pairs = cos.shape[-1]
    first, second, unturned = x.split([pairs, pairs, x.shape[-1] - 2 * pairs], dim=-1)
    turned = torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)
    return torch.cat([turned.to(x.dtype), unturned], dim=-1)


def causal_conv(x: Tensor, weight: Tensor, segments: Segments, widths: Sequence[int]) -> Sequence[Tensor]:
    """A depthwise convolution over each sequence's past, then SiLU, cut into parts of `widths` channels.

    x is [tokens, channels], and weight [channels, taps].
    """
    taps = weight.float().T.contiguous()
    out = x * taps[-1]
    start = 0
    for length in segments.lengths:
        stop = start + length
        for lag in range(1, min(len(taps), length)):
            out[start + lag : stop].addcmul_(x[start : stop - lag], taps[-1 - lag])
        start = stop
    return F.silu(out, inplace=True).to(x.dtype).split(list(widths), dim=-1)


def delta_rule(
    q: Tensor,  # [tokens, key heads, key size], not yet normalised
    k: Tensor,
    v: Tensor,  # [tokens, value heads, value size]
    a: Tensor,  # [tokens, value heads], the decay before its softplus
    b: Tensor,  # [tokens, value heads], the write strength before its sigmoid
    a_log: Tensor,  # [value heads]
    dt_bias: Tensor,
    segments: Segments,
    initial: Tensor | None,  # [sequences, value heads, key size, value size] float32
    keep_final: bool,
) -> tuple[Tensor, Tensor | None]:
    """The gated delta rule. Per token: S *= exp(g); S += k (beta (v - k S)); out = q S."""
    heads, key_size = v.shape[1], k.shape[2]
    q = _over_length(q.float(), key_size, key_size * L2_NORM_EPS)
    k = _over_length(k.float(), 1, L2_NORM_EPS)
    if heads > k.shape[1]:
        q, k = (x.repeat_interleave(heads // x.shape[1], dim=1) for x in (q, k))
    g = -a_log.float().exp() * F.softplus(a.float() + dt_bias.float())
    columns = (q, k, v.float(), g[..., None], b.float().sigmoid()[..., None])
    sequences = zip(*(x.transpose(0, 1).split(segments.lengths, dim=1) for x in columns), strict=True)
    outputs, finals = [], []
    for index, sequence in enumerate(sequences):
        state = None if initial is None else initial[index]
        chunks = list(zip(*(x.split(DELTA_CHUNK, dim=1) for x in sequence), strict=True))
        for chunk in chunks:
            out, state = _delta_chunk(state, *chunk, goes_on=keep_final or chunk is not chunks[-1])
            outputs.append(out.transpose(0, 1))
        if state is not None:
            finals.append(state)
    return torch.cat(outputs).to(v.dtype), torch.stack(finals) if keep_final else None


def _delta_chunk(
    state: Tensor | None, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, *, goes_on: bool
) -> tuple[Tensor, Tensor | None]:
    """Many steps at once, all [heads, steps, size]. No state is a state of zeros.

    What a step writes depends on the earlier writes of its chunk, which makes a unit triangular system.
    """
    g = g.cumsum(dim=1)
    decay = (g - g.mT).tril().exp().tril()  # [heads, to step, from step]; the inner tril keeps exp finite
    from_start = g.exp()
    # Solving for the small inverse and multiplying is faster than solving for the wide values.
    mixing = torch.linalg.solve_triangular(
        beta * decay * (k @ k.mT), beta[..., 0].diag_embed(), upper=False, unitriangular=True
    )
    writes = mixing @ (v if state is None else torch.addcmul(v, from_start, k @ state, value=-1))
    out = (decay * (q @ k.mT)) @ writes
    if state is not None:
        out.addcmul_(from_start, q @ state)
    if not goes_on:
        return out, None
    written = k.mT @ (writes * decay[:, -1, :, None])
    return out, written if state is None else written.addcmul_(from_start[:, -1:], state)


def _over_length(x: Tensor, weight: float, eps: float) -> Tensor:
    """x / sqrt(weight * |x|^2 + eps), in two passes over x where squaring it first would take three."""
    return x * torch.rsqrt(torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() * weight + eps)


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Segments, keys: Segments, causal: bool) -> Tensor:
    """Attention within each sequence, all [tokens, heads, size]. Causal queries are the last of their keys."""
    outputs, q_start, k_start = [], 0, 0
    for (q_length, k_length), run in groupby(zip(queries.lengths, keys.lengths, strict=True)):
        count = len(list(run))
        is_square = q_length == k_length
        out = F.scaled_dot_product_attention(
            _as_batch(q, q_start, count, q_length),
            _as_batch(k, k_start, count, k_length),
            _as_batch(v, k_start, count, k_length),
            attn_mask=_causal_mask(q_length, k_length, q.device) if causal and not is_square else None,
            is_causal=causal and is_square,
            enable_gqa=q.shape[1] != k.shape[1],
        )
        outputs.append(out.transpose(1, 2).flatten(0, 1))
        q_start, k_start = q_start + count * q_length, k_start + count * k_length
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


def _causal_mask(queries: int, keys: int, device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    # This one lets a GPU use its fused kernels. It imports torch's compiler, which takes over a second.
    from torch.nn.attention.bias import causal_lower_right

    return causal_lower_right(queries, keys)


def _as_batch(x: Tensor, start: int, count: int, length: int) -> Tensor:
    return x[start : start + count * length].unflatten(0, (count, length)).transpose(1, 2)
