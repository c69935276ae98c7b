"""The MTL file of a Landsat Level-1 product, which turns each band's numbers into reflectance."""

import math
import re
from dataclasses import replace

from eojev.imagery.product import Band, Calibration

LOWEST_SUN = 5  # degrees. Under it, and at night, the correction would blow up.


def calibrated(bands: tuple[Band, ...], mtl: str) -> tuple[Band, ...]:
    """`mtl` is the file's text, in any of its three formats."""
    elevation = _number("SUN_ELEVATION", mtl)
    if elevation is None or elevation < LOWEST_SUN:
        return bands
    sunlight = math.sin(math.radians(elevation))
    found = []
    for band in bands:
        number = str(band.name).removeprefix("B").lstrip("0")
        gain = _number(f"REFLECTANCE_MULT_BAND_{number}", mtl)
        bias = _number(f"REFLECTANCE_ADD_BAND_{number}", mtl)
        if gain is None or bias is None:
            found.append(band)
        else:
            found.append(replace(band, calibration=Calibration(gain / sunlight, bias / sunlight)))
    return tuple(found)


def _number(key: str, mtl: str) -> float | None:
    found = re.search(rf"\b{key}\b[\s\"=:>]+([-+]?\d+(?:\.\d+)?(?:E[-+]?\d+)?)", mtl, re.IGNORECASE)
    return float(found[1]) if found else None
