"""The compiled loops on tensors, each with the signature of its twin in `plain`. They give no gradients."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from d3_runtime.kernels.cpu import recurrent, tokenwise
from d3_runtime.kernels.int8 import Int8Matrix, Matrix
from d3_runtime.kernels.rotation import Rotation
from d3_runtime.kernels.segments import Segments

# With OpenMP, Numba's loops run on torch's own threads. Its other pool aborts if two callers enter at once.
_ONE_AT_A_TIME = threading.Lock()


def rms_norm(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    out = _like(x)
    _launch(tokenwise.rms_norm, _rows(x), _array(scale), eps, _rows(out))
    return out


def add_rms_norm(x: Tensor, residual: Tensor, scale: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    out, total = _like(x), _like(residual)
    _launch(tokenwise.add_rms_norm, _rows(x), _rows(residual), _array(scale), eps, _rows(out), _rows(total))
    return out, total


def add_layer_norm(x: Tensor, residual: Tensor, scale: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    out, total = _like(x), _like(residual)
    inputs = (_rows(x), _rows(residual), _array(scale), _array(bias))
    _launch(tokenwise.add_layer_norm, *inputs, eps, _rows(out), _rows(total))
    return out, total


def gated_rms_norm(x: Tensor, gate: Tensor, scale: Tensor, eps: float) -> Tensor:
    out = _like(x)
    _launch(tokenwise.gated_rms_norm, _rows(x), _rows(gate), _array(scale), eps, _rows(out))
    return out


def swiglu(gate: Tensor, x: Tensor) -> Tensor:
    out = _like(x)
    _launch(tokenwise.swiglu, _rows(gate), _rows(x), _rows(out))
    return out


def sigmoid_gate(gate: Tensor, x: Tensor) -> Tensor:
    out = _like(x)
    _launch(tokenwise.sigmoid_gate, _rows(gate), _rows(x), _rows(out))
    return out


def gelu(x: Tensor) -> Tensor:
    out = _like(x)
    _launch(tokenwise.gelu, _rows(x), _rows(out))
    return out


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    x = x.contiguous()
    _launch(tokenwise.rotate, _array(rotation.cos), _array(rotation.sin), _array(x))
    return x


def causal_conv(x: Tensor, weight: Tensor, segments: Segments, widths: Sequence[int]) -> Sequence[Tensor]:
    inputs = (_array(x), np.ascontiguousarray(_array(weight).T), _array(segments.offsets))
    parts = [x.new_empty(len(x), width) for width in widths]
    for number, part in enumerate(parts):
        _launch(recurrent.causal_conv, *inputs, sum(widths[:number]), _array(part))
    return parts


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
    heads, size = v.shape[1:]
    key_size = k.shape[2]
    if key_size % recurrent.ROWS_AT_ONCE:
        raise ValueError(f"the size of a key is not a multiple of {recurrent.ROWS_AT_ONCE}")
    states = torch.zeros(len(segments.lengths), heads, key_size, size) if initial is None else initial.clone()
    out = _like(v)
    _launch(recurrent.delta_rule, *map(_array, (q, k, v, a, b, a_log, dt_bias, segments.offsets, states, out)))
    return out, states if keep_final else None


def softmax(scores: Tensor, scale: float, dtype: torch.dtype) -> Tensor:
    """Of `scale` times the float32 `scores`, which it writes over."""
    out = torch.empty_like(scores, dtype=dtype)
    _launch(tokenwise.softmax, scale, _rows(scores), _rows(out))
    return out


def expand(weight: Matrix, dtype: torch.dtype) -> Tensor:
    assert isinstance(weight, Int8Matrix)
    out = torch.empty_like(weight.values, dtype=dtype)
    _launch(tokenwise.expand, _rows(weight.values), _rows(weight.scales), _rows(out))
    return out.flatten(1)


KERNELS: tuple[Callable[..., Any], ...] = (
    rms_norm,
    add_rms_norm,
    add_layer_norm,
    gated_rms_norm,
    swiglu,
    sigmoid_gate,
    gelu,
    rotate,
    causal_conv,
    delta_rule,
)


def _launch(loop: Callable[..., None], *arguments: Any) -> None:
    threads = torch.get_num_threads()
    with _ONE_AT_A_TIME:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        loop(*arguments)
    if torch.get_num_threads() != threads:  # Numba's first launch sets OpenMP's count to all the cores.
        torch.set_num_threads(threads)


def _like(x: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _array(x: Tensor) -> np.ndarray:
    """The same memory, if it is contiguous."""
    return (x.view(torch.uint16) if x.dtype == torch.bfloat16 else x).contiguous().numpy()


def _rows(x: Tensor) -> np.ndarray:
    return _array(x).reshape(-1, x.shape[-1])
