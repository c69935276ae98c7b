"""Compiled loops that treat each row alone. Each reads its inputs once, where torch would take several passes.

Arrays are contiguous, and [rows, width] unless a comment says otherwise. The last arguments receive the results.
"""

import math

import numpy as np
from numba import float32, prange
from numpy import ndarray as Array

from d3_runtime.kernels.cpu.scalars import exp, inverse_rms, maximum, narrow, parallel, sigmoid, silu, widen

# The tanh form of GELU is x sigmoid(x (a + b x x)).
GELU_A = float32(2 * math.sqrt(2 / math.pi))
GELU_B = float32(0.044715 * GELU_A)


@parallel
def rms_norm(x: Array, scale: Array, eps: float, out: Array) -> None:
    for row in prange(len(x)):
        factor = inverse_rms(x[row], eps)
        for at in range(len(scale)):
            out[row, at] = narrow(widen(x[row, at]) * factor * scale[at], out)


@parallel
def add_rms_norm(x: Array, residual: Array, scale: Array, eps: float, out: Array, total: Array) -> None:
    for row in prange(len(x)):
        for at in range(len(scale)):
            total[row, at] = residual[row, at] + widen(x[row, at])
        factor = inverse_rms(total[row], eps)
        for at in range(len(scale)):
            out[row, at] = narrow(total[row, at] * factor * scale[at], out)


@parallel
def add_layer_norm(x: Array, residual: Array, scale: Array, bias: Array, eps: float, out: Array, total: Array) -> None:
    width = len(scale)
    for row in prange(len(x)):
        summed = float32(0)
        for at in range(width):
            total[row, at] = residual[row, at] + widen(x[row, at])
            summed += total[row, at]
        mean = summed / float32(width)
        squares = float32(0)
        for at in range(width):
            squares += (total[row, at] - mean) * (total[row, at] - mean)
        factor = float32(1) / np.sqrt(squares / float32(width) + float32(eps))
        for at in range(width):
            out[row, at] = narrow((total[row, at] - mean) * factor * scale[at] + bias[at], out)


@parallel
def gated_rms_norm(x: Array, gate: Array, scale: Array, eps: float, out: Array) -> None:
    for row in prange(len(x)):
        factor = inverse_rms(x[row], eps)
        for at in range(len(scale)):
            out[row, at] = narrow(widen(x[row, at]) * factor * scale[at] * silu(widen(gate[row, at])), out)


@parallel
def swiglu(gate: Array, x: Array, out: Array) -> None:
    for row in prange(len(x)):
        for at in range(x.shape[1]):
            out[row, at] = narrow(silu(widen(gate[row, at])) * widen(x[row, at]), out)


@parallel
def sigmoid_gate(gate: Array, x: Array, out: Array) -> None:
    for row in prange(len(x)):
        for at in range(x.shape[1]):
            out[row, at] = narrow(sigmoid(widen(gate[row, at])) * widen(x[row, at]), out)


@parallel
def gelu(x: Array, out: Array) -> None:
    for row in prange(len(x)):
        for at in range(x.shape[1]):
            value = widen(x[row, at])
            out[row, at] = narrow(value * sigmoid(value * (GELU_A + GELU_B * value * value)), out)


@parallel
def softmax(scale: float, scores: Array, out: Array) -> None:
    """Of `scale` times `scores`, which it writes over."""
    for row in prange(len(scores)):
        line = scores[row]
        largest = maximum(line)
        total = float32(0)
        for at in range(len(line)):
            line[at] = exp((line[at] - largest) * float32(scale))
            total += line[at]
        factor = float32(1) / total
        for at in range(len(line)):
            out[row, at] = narrow(line[at] * factor, out)


@parallel
def rotate(cos: Array, sin: Array, x: Array) -> None:
    """x is [tokens, heads, size], and is turned in place."""
    pairs = cos.shape[1]
    for token in prange(len(x)):
        for head in range(x.shape[1]):
            firsts, seconds = x[token, head, :pairs], x[token, head, pairs:]
            for pair in range(pairs):
                first, second = widen(firsts[pair]), widen(seconds[pair])
                firsts[pair] = narrow(first * cos[token, pair] - second * sin[token, pair], x)
                seconds[pair] = narrow(second * cos[token, pair] + first * sin[token, pair], x)


@parallel
def expand(values: Array, scales: Array, out: Array) -> None:
    """A row is one group of 8-bit weights, and `scales` is [rows, 1]."""
    for row in prange(len(values)):
        scale = scales[row, 0]
        for at in range(values.shape[1]):
            out[row, at] = narrow(float32(values[row, at]) * scale, out)
