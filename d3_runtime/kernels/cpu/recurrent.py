"""Compiled loops that run along each sequence: the DeltaNet layer's convolution and its delta rule."""

import math

import numpy as np
from numba import float32, prange
from numpy import ndarray as Array

from d3_runtime.kernels.cpu.scalars import inlined, narrow, parallel, silu, sum_of_squares, widen
from d3_runtime.kernels.plain import L2_NORM_EPS

# Rows of the state that are swept together, so that the running sums are loaded and stored once for all of them.
ROWS_AT_ONCE = 4
LINE_BYTES = 64


@parallel
def causal_conv(x: Array, taps: Array, offsets: Array, first_channel: int, out: Array) -> None:
    """x is [tokens, channels] and taps [taps, channels]. `out` gets the channels from `first_channel` on."""
    width = out.shape[1]
    for token in prange(len(x)):
        start = offsets[np.searchsorted(offsets, token, side="right") - 1]
        summed = np.zeros(width, np.float32)
        for lag in range(min(len(taps), token - start + 1)):
            inputs = x[token - lag][first_channel:]
            weights = taps[len(taps) - 1 - lag][first_channel:]
            for at in range(width):
                summed[at] += widen(inputs[at]) * weights[at]
        for at in range(width):
            out[token, at] = narrow(silu(summed[at]), out)


@parallel
def delta_rule(
    q: Array,
    k: Array,
    v: Array,
    a: Array,
    b: Array,
    a_log: Array,
    dt_bias: Array,
    offsets: Array,
    states: Array,
    out: Array,
) -> None:
    """The arguments of the plain twin. `states` holds the initial ones, and is left holding the final ones."""
    sequences, heads = len(states), v.shape[1]
    group = heads // k.shape[1]
    # Heads vary slowest, so that every thread gets the same mix of long and short sequences.
    for task in prange(heads * sequences):
        head, sequence = divmod(np.int64(task), sequences)
        rate = math.exp(a_log[head])
        tokens = range(offsets[sequence], offsets[sequence + 1])
        _run_head(q, k, v, a, b, rate, dt_bias[head], head, head // group, tokens, states[sequence, head], out)


@inlined
def _run_head(
    q: Array,
    k: Array,
    v: Array,
    a: Array,
    b: Array,
    rate: float,
    dt_bias: float,
    head: int,
    key_head: int,
    tokens: range,
    state: Array,
    out: Array,
) -> None:
    """Each token's write waits for the next token's sweep, so that a step reads and writes the state once."""
    key_size, size = state.shape
    query, key, earlier_key = _aligned(key_size), _aligned(key_size), _aligned(key_size)
    write, recalled, read = _aligned(size), _aligned(size), _aligned(size)
    decay = float32(1)
    for token in tokens:
        key, earlier_key = earlier_key, key
        _unit_vector(k[token, key_head], float32(1), key)
        _unit_vector(q[token, key_head], float32(1 / math.sqrt(key_size)), query)
        _sweep(state, decay, earlier_key, write, key, query, recalled, read)

        decay = float32(math.exp(-rate * _softplus(widen(a[token, head]) + dt_bias)))
        strength = float32(1 / (1 + math.exp(-widen(b[token, head]))))
        overlap = float32(0)
        for at in range(key_size):
            overlap += query[at] * key[at]
        for at in range(size):
            write[at] = strength * (widen(v[token, head, at]) - decay * recalled[at])
            out[token, head, at] = narrow(decay * read[at] + overlap * write[at], out)
    _sweep(state, decay, key, write, key, query, recalled, read)


@inlined
def _sweep(
    state: Array, decay: float, written_key: Array, write: Array, key: Array, query: Array, recalled: Array, read: Array
) -> None:
    """state = decay state + written_key write; then recalled = key state, and read = query state."""
    recalled[:] = 0
    read[:] = 0
    for first in range(0, len(state), ROWS_AT_ONCE):
        rows = state[first : first + ROWS_AT_ONCE]
        written, keys, queries = _four(written_key, first), _four(key, first), _four(query, first)
        for at in range(len(write)):
            by_key, by_query, change = recalled[at], read[at], write[at]
            for row in range(ROWS_AT_ONCE):
                value = decay * rows[row, at] + written[row] * change
                rows[row, at] = value
                by_key += keys[row] * value
                by_query += queries[row] * value
            recalled[at] = by_key
            read[at] = by_query


@inlined
def _aligned(size: int) -> Array:
    """Zeros that start on a cache line. Otherwise every wide load straddles two."""
    room = np.zeros(size + LINE_BYTES // 4, np.float32)
    start = -np.int64(room.ctypes.data) % LINE_BYTES // 4
    return room[start : start + size]


@inlined
def _four(vector: Array, first: int) -> tuple[float, float, float, float]:
    """A tuple stays in registers."""
    return vector[first], vector[first + 1], vector[first + 2], vector[first + 3]


@inlined
def _unit_vector(stored: Array, length: float, out: Array) -> None:
    factor = length / np.sqrt(sum_of_squares(stored) + float32(L2_NORM_EPS))
    for at in range(len(stored)):
        out[at] = widen(stored[at]) * factor


@inlined
def _softplus(x: float) -> float:
    return max(x, float32(0)) + math.log1p(math.exp(-abs(x)))
