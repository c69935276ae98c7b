"""Attention in the dtype that the CPU multiplies best, with large products through oneDNN where that is faster."""

import functools

import torch
from llvmlite.binding import get_host_cpu_name
from torch import Tensor

from d3_runtime.kernels import plain
from d3_runtime.kernels.cpu import fused, products
from d3_runtime.kernels.segments import Segments
from d3_runtime.protocol.stopping import stop_if_unwanted

# Multiplications for one key head of one sequence. Below this, its own calls cost more than they gain.
WORTH_ITS_CALLS = 5 * 10**7
SCORES_AT_ONCE = 2**21  # They stay in the last-level cache.


@functools.cache
def beats_torch() -> bool:
    """Torch's attention multiplies through MKL, which does not use AVX-512 on AMD processors."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and get_host_cpu_name().startswith("znver")


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Segments, keys: Segments, causal: bool) -> Tensor:
    dtype = products.product_dtype(q.dtype)
    _, heads, size = q.shape
    key_heads = k.shape[1]
    work = queries.longest * keys.longest * size * heads // key_heads
    if causal or work < WORTH_ITS_CALLS or not beats_torch():
        return plain.attention(q.to(dtype), k.to(dtype), v.to(dtype), queries, keys, causal).to(q.dtype)
    out = q.new_empty(q.shape)
    # The query heads that share a key head go through it as one taller matrix.
    by_query = [x.unflatten(1, (key_heads, -1)).split(queries.lengths) for x in (q, out)]
    by_key = [x.split(keys.lengths) for x in (k, v)]
    for own_q, own_out, own_k, own_v in zip(*by_query, *by_key, strict=True):
        for head in range(key_heads):
            _attend(own_q[:, head], own_k[:, head], own_v[:, head], dtype, own_out[:, head])
    return out


def _attend(q: Tensor, k: Tensor, v: Tensor, dtype: torch.dtype, out: Tensor) -> None:
    """q and out are [queries, heads, size], k and v [keys, size]. Scores stay in float32, as in flash attention."""
    keys = k.float().contiguous()
    values = v.T.to(dtype).contiguous()
    step = max(1, SCORES_AT_ONCE // (len(k) * q.shape[1]))
    for rows, out_rows in zip(q.split(step), out.split(step), strict=True):
        stop_if_unwanted()
        scores = products.linear(rows.float(), keys, None)
        weights = fused.softmax(scores, q.shape[2] ** -0.5, dtype)
        out_rows.copy_(products.linear(weights, values, None))
