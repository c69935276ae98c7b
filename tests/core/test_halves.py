import numpy as np

from eojev.core.halves import as_float32


def test_every_half_widens_to_numpy_s_bits():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = every[np.isfinite(every)]
    for values in (every, finite, finite.reshape(-1, 8)[::2, :5], finite[:0], finite.astype(float)):
        assert as_float32(values).tobytes() == values.astype(np.float32).tobytes()
