"""Whether radar holds decibels, power or amplitude."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eojev.core.errors import RenderingError
from eojev.imagery.sensors import Sensor

RANGES = ((-25.0, 0.0), (-30.0, -5.0), (0.0, 15.0))  # dB: like-polarised, cross-polarised, their difference
LOWEST_DECIBELS = -60
HIGHEST_POWER = 30
# Amplitude that is taken for power halves the decibels. No scene has such bright and such equal polarisations.
BRIGHTEST_CROSS_POLARISED = 10 ** (-11 / 10)
NARROWEST_RATIO = 10 ** (5 / 10)


def radar_fields(sensor: Sensor, name: str, samples: Sequence[np.ndarray], are_integers: bool) -> dict[str, Any]:
    """Those of a `Rendering`. `samples` are of each band shown, after any scale and offset."""
    fields: dict[str, Any] = {"ranges": RANGES if len(samples) == 2 else RANGES[:1]}
    values = np.concatenate(samples)
    median = np.median(values) if values.size else -1
    if LOWEST_DECIBELS < median < 0:
        return fields | {"curve": "decibels"}
    is_calibrated = not are_integers and 0 <= median <= HIGHEST_POWER
    needs_its_gain = sensor.amplitude_gain and not is_calibrated and median > 0
    if needs_its_gain or (is_calibrated and sensor.backscatter == "amplitude"):
        reasons = ("converted from amplitude",)
        return fields | {"curve": "amplitude", "amplitude_gain": sensor.amplitude_gain, "reasons": reasons}
    if not is_calibrated:
        raise RenderingError(
            f"{name} is not calibrated backscatter in dB, power or amplitude: its values are near {median:g}. "
            "Give --scale if they are packed, name the sensor palsar2 if they are its amplitudes, or calibrate them"
        )
    if sensor.backscatter is None and _looks_like_amplitude(samples):
        raise RenderingError(
            f"{name} is too bright for linear power, and may be amplitude. "
            "Say which with --sensor sentinel1-amplitude or --sensor sentinel1-power"
        )
    return fields | {"curve": "power", "reasons": ("converted from linear power",)}


def _looks_like_amplitude(samples: Sequence[np.ndarray]) -> bool:
    if len(samples) != 2 or not all(values.size for values in samples):
        return False
    like, cross = map(np.median, samples)
    return bool(cross > BRIGHTEST_CROSS_POLARISED and like < NARROWEST_RATIO * cross)
