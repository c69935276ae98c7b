"""What is known about each sensor, and how to tell one from the names of its files and bands."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from d3_runtime import unknown_name
from eojev.core.errors import InputError

TRUE_COLOUR = ("red", "green", "blue")
COMMON_NAMES = ("blue", "green", "red", "nir", "swir16", "swir22")
CLOUD_BANDS = ("SCL", "QA_PIXEL")
QUALITY_BAND = "quality"  # an unnamed band of codes after the measurements
ANY_RADAR = "radar"  # as a sensor: the radar that the metadata names, or else Sentinel-1


@dataclass(frozen=True)
class Sensor:
    name: str
    title: str
    kind: Literal["reflectance", "display", "radar"]
    product_names: str | None = None  # a pattern that its file names, product types or STAC ids match
    common_bands: tuple[str, ...] = ()  # its own names for COMMON_NAMES
    stacks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # band order of an unnamed stack, by count
    scale: float = 1.0  # reflectance = (stored + offset) * scale
    offset: float | None = 0.0  # None where it varies from product to product

    def band_called(self, common_name: str) -> str | None:
        return dict(zip(COMMON_NAMES, self.common_bands, strict=False)).get(common_name)


def _bands(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _stacks(*orders: str) -> dict[int, tuple[str, ...]]:
    return {len(_bands(order)): _bands(order) for order in orders}


# EuroSAT moves B8A to the end. `bands.py` tells the two orders apart by where the dark cirrus band lies.
EUROSAT_STACK = _bands("B01 B02 B03 B04 B05 B06 B07 B08 B09 B10 B11 B12 B8A")
_SENTINEL_2_BANDS = _bands("B02 B03 B04 B08 B11 B12")
_SENTINEL_2_STACKS = _stacks(
    "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12",
    "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B11 B12",
    "B02 B03 B04 B05 B06 B07 B08 B8A B11 B12",
)
_LANDSAT_SCALE = 2.75e-5
_LANDSAT_OFFSET = -0.2 / _LANDSAT_SCALE

# Their `product_names` are tried in this order.
_TABLE = (
    Sensor(
        name="landsat-c2",
        title="Landsat",
        kind="reflectance",
        product_names=r"L[CO]0[89]_L2S[PR]_",
        common_bands=_bands("B02 B03 B04 B05 B06 B07"),
        stacks=_stacks("B01 B02 B03 B04 B05 B06 B07", "B02 B03 B04 B05 B06 B07"),
        scale=_LANDSAT_SCALE,
        offset=_LANDSAT_OFFSET,
    ),
    Sensor(
        name="landsat-c2-tm",
        title="Landsat",
        kind="reflectance",
        product_names=r"L[TE]0[457]_L2S[PR]_",
        common_bands=_bands("B01 B02 B03 B04 B05 B07"),
        stacks=_stacks("B01 B02 B03 B04 B05 B07"),
        scale=_LANDSAT_SCALE,
        offset=_LANDSAT_OFFSET,
    ),
    Sensor(
        name="sentinel2-l1c",
        title="Sentinel-2",
        kind="reflectance",
        product_names=r"MSIL1C|S2MSI1C|sentinel-?s?2.*l1c",
        common_bands=_SENTINEL_2_BANDS,
        stacks=_SENTINEL_2_STACKS,
        scale=1e-4,
        offset=None,
    ),
    Sensor(
        name="sentinel2-l2a",
        title="Sentinel-2",
        kind="reflectance",
        product_names=r"MSIL2A|S2MSI2A|sentinel-?s?2.*l2a",
        common_bands=_SENTINEL_2_BANDS,
        stacks=_SENTINEL_2_STACKS,
        scale=1e-4,
        offset=None,
    ),
    Sensor(
        name="naip",
        title="NAIP",
        kind="display",
        product_names=r"\bm_\d{7}_[ns][ew]_\d\d_|(?<![a-z])naip(?![a-z])",
        stacks=_stacks("red green blue", "red green blue nir"),
    ),
    Sensor(name="sentinel1", title="Sentinel-1", kind="radar", stacks=_stacks("VV", "VV VH", "VV VH VV_2 VH_2")),
    Sensor(name="palsar2", title="PALSAR-2", kind="radar", stacks=_stacks("HH", "HH HV")),
)
SENSORS = {sensor.name: sensor for sensor in _TABLE}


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
    for sensor in SENSORS.values():
        if sensor.product_names and re.search(sensor.product_names, identifiers, re.IGNORECASE):
            return sensor
    if {"B8A", "B12", "SCL"} & set(bands) or re.search(r"T\d\d[A-Z]{3}_\d{8}T\d{6}", identifiers):
        return SENSORS["sentinel2-l1c" if "B10" in bands else "sentinel2-l2a"]
    return None


def band_name(text: str) -> str:
    """One spelling for B4, b04 and SR_B4, and for Red and RED."""
    text = text.strip()
    if numbered := re.fullmatch(r"(?:SR_)?B0?(\d{1,2}|8A)", text, re.IGNORECASE):
        return f"B{numbered[1].upper():0>2}"
    return text.upper() if text.upper() in ("VV", "VH", "HH", "HV", *CLOUD_BANDS) else text.lower()
