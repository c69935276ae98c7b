"""Every operation in plain torch. These run on any device, and define what the fast kernels must compute."""

from collections.abc import Callable
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right

from d3_runtime.kernels.segments import Segments

# A block this tall is widened into the cache and multiplied from there.
WIDEN_ROWS = 1024
DELTA_CHUNK = 48


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, product: Callable[..., Tensor] = F.linear) -> Tensor:
    """`x @ weight.T + bias` in the dtype of `x`, never holding more than one widened block of `weight`."""
    if weight.dtype == x.dtype or len(weight) <= WIDEN_ROWS:
        return product(x, weight.to(x.dtype), bias)
    out = x.new_empty(*x.shape[:-1], len(weight))
    for start in range(0, len(weight), WIDEN_ROWS):
        rows = slice(start, start + WIDEN_ROWS)
        out[..., rows] = product(x, weight[rows].to(x.dtype), None if bias is None else bias[rows])
    return out


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    return _over_length(x.float(), 1 / x.shape[-1], eps).mul_(scale).to(x.dtype)


def gated_rms_norm(x: Tensor, gate: Tensor, scale: Tensor, eps: float) -> Tensor:
    return rms_norm(x.float(), scale, eps).mul_(F.silu(gate.float())).to(x.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate).mul_(up)


def causal_conv(x: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    """A depthwise convolution over each sequence's past, then SiLU. x [tokens, channels], weight [channels, width]."""
    taps = weight.float().T.contiguous()
    out = x * taps[-1]
    start = 0
    for length in segments.lengths:
        stop = start + length
        for lag in range(1, min(len(taps), length)):
            out[start + lag : stop].addcmul_(x[start : stop - lag], taps[-1 - lag])
        start = stop
    return F.silu(out, inplace=True).to(x.dtype)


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
    q, k = _over_length(q.float(), key_size, key_size * 1e-6), _over_length(k.float(), 1, 1e-6)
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
        finals += [] if state is None else [state]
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
        out = F.scaled_dot_product_attention(
            _as_batch(q, q_start, count, q_length),
            _as_batch(k, k_start, count, k_length),
            _as_batch(v, k_start, count, k_length),
            attn_mask=causal_lower_right(q_length, k_length) if causal else None,
            enable_gqa=q.shape[1] != k.shape[1],
        )
        outputs.append(out.transpose(1, 2).flatten(0, 1))
        q_start, k_start = q_start + count * q_length, k_start + count * k_length
    return torch.cat(outputs)


def _as_batch(x: Tensor, start: int, count: int, length: int) -> Tensor:
    return x[start : start + count * length].unflatten(0, (count, length)).transpose(1, 2)
