"""What is known about each sensor, and how to tell one from the names of its files and bands."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from d3_runtime import unknown_name
from eojev.errors import InputError

CLOUD_BANDS = ("SCL", "QA_PIXEL")
QUALITY_BAND = "quality"  # an unnamed band of codes after the measurements
ANY_RADAR = "radar"  # as a sensor: the radar that the metadata names, or else Sentinel-1


@dataclass(frozen=True)
class Sensor:
    name: str
    title: str
    kind: Literal["reflectance", "display", "radar"]
    common_names: Mapping[str, str] = field(default_factory=dict)
    stacks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # band order of an unnamed stack, by count
    scale: float = 1.0  # reflectance = (stored + offset) * scale
    offset: float | None = 0.0  # None where it varies from product to product


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _common(text: str) -> dict[str, str]:
    return dict(zip(_names("blue green red nir swir16 swir22"), text.split(), strict=True))


# EuroSAT moves B8A to the end. `recipes` tells the two orders apart by where the dark cirrus band lies.
EUROSAT_STACK = _names("B01 B02 B03 B04 B05 B06 B07 B08 B09 B10 B11 B12 B8A")
_MSI = _common("B02 B03 B04 B08 B11 B12")
_MSI_STACKS = {
    13: _names("B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12"),
    12: _names("B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B11 B12"),
    10: _names("B02 B03 B04 B05 B06 B07 B08 B8A B11 B12"),
}
_OLI_STACKS = {7: _names("B01 B02 B03 B04 B05 B06 B07"), 6: _names("B02 B03 B04 B05 B06 B07")}
_TM_STACKS = {6: _names("B01 B02 B03 B04 B05 B07")}
_LANDSAT = (2.75e-5, -0.2 / 2.75e-5)
_NAIP_STACKS = {3: _names("red green blue"), 4: _names("red green blue nir")}
_S1_STACKS = {1: ("VV",), 2: _names("VV VH"), 4: _names("VV VH VV_2 VH_2")}

SENSORS = {
    sensor.name: sensor
    for sensor in (
        Sensor("sentinel2-l1c", "Sentinel-2", "reflectance", _MSI, _MSI_STACKS, 1e-4, None),
        Sensor("sentinel2-l2a", "Sentinel-2", "reflectance", _MSI, _MSI_STACKS, 1e-4, None),
        Sensor("landsat-c2", "Landsat", "reflectance", _common("B02 B03 B04 B05 B06 B07"), _OLI_STACKS, *_LANDSAT),
        Sensor("landsat-c2-tm", "Landsat", "reflectance", _common("B01 B02 B03 B04 B05 B07"), _TM_STACKS, *_LANDSAT),
        Sensor("naip", "NAIP", "display", stacks=_NAIP_STACKS),
        Sensor("sentinel1", "Sentinel-1", "radar", stacks=_S1_STACKS),
        Sensor("palsar2", "PALSAR-2", "radar", stacks={1: ("HH",), 2: _names("HH HV")}),
    )
}

# Tried in order on a product's identifiers.
_PRODUCT_NAMES = {
    "landsat-c2": r"L[CO]0[89]_L2S[PR]_",
    "landsat-c2-tm": r"L[TE]0[457]_L2S[PR]_",
    "sentinel2-l1c": r"MSIL1C|S2MSI1C|sentinel-?s?2.*l1c",
    "sentinel2-l2a": r"MSIL2A|S2MSI2A|sentinel-?s?2.*l2a",
    "naip": r"\bm_\d{7}_[ns][ew]_\d\d_|(?<![a-z])naip(?![a-z])",
}


def sensor_named(name: str) -> Sensor:
    simple = name.lower().replace("sentinel-", "sentinel").replace("palsar-", "palsar").replace("_", "-")
    if simple not in SENSORS:
        raise InputError(unknown_name("sensor", name, SENSORS))
    return SENSORS[simple]


def choose_sensor(named: str | None, recognised: Sensor | None) -> Sensor | None:
    if named == ANY_RADAR:
        return recognised if recognised and recognised.kind == "radar" else SENSORS["sentinel1"]
    return SENSORS[named] if named else recognised


def recognise(identifiers: str, bands: Collection[str | None], integers: bool) -> Sensor | None:
    """The sensor that the metadata points to. Band numbers alone, such as B2 to B4, could be any."""
    if {"VV", "VH"} & set(bands):
        return SENSORS["sentinel1"]
    if {"HH", "HV"} & set(bands):
        return SENSORS["palsar2" if integers else "sentinel1"]
    for name, pattern in _PRODUCT_NAMES.items():
        if re.search(pattern, identifiers, re.IGNORECASE):
            return SENSORS[name]
    if {"B8A", "B12", "SCL"} & set(bands) or re.search(r"T\d\d[A-Z]{3}_\d{8}T\d{6}", identifiers):
        return SENSORS["sentinel2-l1c" if "B10" in bands else "sentinel2-l2a"]
    return None


def band_name(text: str) -> str:
    """One spelling for B4, b04 and SR_B4, and for Red and RED."""
    text = text.strip()
    if numbered := re.fullmatch(r"(?:SR_)?B0?(\d{1,2}|8A)", text, re.IGNORECASE):
        return f"B{numbered[1].upper():0>2}"
    return text.upper() if text.upper() in ("VV", "VH", "HH", "HV", *CLOUD_BANDS) else text.lower()
