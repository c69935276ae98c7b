"""Stored features are float16, which NumPy widens one value at a time. That would be half of every pass over them."""

import numpy as np

HALF_EXPONENT = 0x7C00
MORE_MANTISSA_BITS = 13
SIGN_AND_HALF = np.int32(-0x7000_0001)  # all but the three copies of the sign that widening leaves beside it
BETWEEN_BIASES = np.float32(2.0**112)


def as_float32(values: np.ndarray) -> np.ndarray:
    """A new array, exactly as `astype` gives it."""
    if values.dtype != np.float16:
        return values.astype(np.float32)
    stored = values.view(np.int16)
    if (stored & HALF_EXPONENT).max(initial=0) == HALF_EXPONENT:  # NaN or infinity
        return values.astype(np.float32)
    bits = stored.astype(np.int32)
    bits <<= MORE_MANTISSA_BITS
    bits &= SIGN_AND_HALF
    widened = bits.view(np.float32)
    widened *= BETWEEN_BIASES
    return widened
