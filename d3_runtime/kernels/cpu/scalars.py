"""What the compiled loops are written in: float32 arithmetic on arrays of float32 or bfloat16.

NumPy has no bfloat16, so such arrays hold its bits as uint16. All of this inlines, and leaves a loop free to vectorise.
"""

from typing import Any

import numba
import numpy as np
from numba import float32, int32, uint16, uint32
from numba.extending import intrinsic, overload

# Sums may be reordered, but NaN and infinity keep their meaning, so that a fault still shows in the answer.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}

inlined = numba.njit(fastmath=FAST_MATH, error_model="numpy", forceinline=True)
parallel = numba.njit(fastmath=FAST_MATH, error_model="numpy", parallel=True, nogil=True, cache=True)

LOG2_E = float32(1.4426950408889634)
EXPONENT_BIAS, MANTISSA_BITS = 127, 23


@intrinsic
def _reinterpret(_: Any, value: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return kind.instance_type(value, kind), generate


def widen(stored: Any) -> Any:
    """An element of an array, as a float32. For compiled code only."""


def narrow(value: Any, array: Any) -> Any:
    """A float32 as an element of `array`, rounded to the nearest. For compiled code only."""


@overload(widen, jit_options={"forceinline": True})
def _widen(stored: Any) -> Any:
    def from_bfloat16(stored: Any) -> Any:
        return _reinterpret(uint32(uint32(stored) << 16), float32)

    def as_it_is(stored: Any) -> Any:
        return stored

    return from_bfloat16 if stored == uint16 else as_it_is


@overload(narrow, jit_options={"forceinline": True})
def _narrow(value: Any, array: Any) -> Any:
    def to_bfloat16(value: Any, array: Any) -> Any:
        bits = _reinterpret(float32(value), uint32)
        to_even = uint32(0x7FFF) + ((bits >> 16) & 1)
        return uint16(uint32(bits + to_even) >> 16)

    def as_it_is(value: Any, array: Any) -> Any:
        return value

    return to_bfloat16 if array.dtype == uint16 else as_it_is


@inlined
def exp(x: float) -> float:
    """Within two parts in ten million near zero. The C library's would be called for one element at a time."""
    power = min(max(x * LOG2_E, float32(-126)), float32(126))
    whole = np.rint(power)
    rest = (power - whole) / LOG2_E
    series = float32(1 / 120) + rest * float32(1 / 720)
    series = float32(1 / 24) + rest * series
    series = float32(1 / 6) + rest * series
    series = float32(1 / 2) + rest * series
    series = float32(1) + rest * series
    series = float32(1) + rest * series
    return series * _reinterpret(int32(int32(whole + float32(EXPONENT_BIAS)) << MANTISSA_BITS), float32)


@inlined
def sigmoid(x: float) -> float:
    return float32(1) / (float32(1) + exp(-x))


@inlined
def silu(x: float) -> float:
    return x * sigmoid(x)


@inlined
def maximum(row: np.ndarray) -> float:
    """Compared as integers, since a loop over floats that may be NaN does not vectorise."""
    largest = _in_order(_reinterpret(row[0], int32))
    for at in range(len(row)):
        largest = max(largest, _in_order(_reinterpret(row[at], int32)))
    return _reinterpret(_in_order(largest), float32)


@inlined
def _in_order(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, and back again."""
    return int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def sum_of_squares(row: np.ndarray) -> float:
    total = float32(0)
    for at in range(len(row)):
        total += widen(row[at]) * widen(row[at])
    return total


@inlined
def inverse_rms(row: np.ndarray, eps: float) -> float:
    return float32(1) / np.sqrt(sum_of_squares(row) / float32(len(row)) + float32(eps))
