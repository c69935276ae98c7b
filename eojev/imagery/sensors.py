"""What is known about each sensor's products, and how to tell one from the names of its files and bands."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from d3_runtime import unknown_name
from eojev.core.errors import InputError
from eojev.imagery.band_names import meanings

COMMON_NAMES = ("blue", "green", "red", "nir", "swir16", "swir22")
ANY_RADAR = "radar"  # as a sensor: the radar that the metadata names, or else Sentinel-1


@dataclass(frozen=True)
class Sensor:
    name: str
    title: str
    kind: Literal["reflectance", "radar", "display", "uncalibrated"]  # The last two are 8-bit, and stretched.
    product_names: str | None = None  # a pattern that its file names, product types or STAC ids match
    common_bands: tuple[str, ...] = ()  # its own names for COMMON_NAMES
    stacks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # band order of an unnamed stack, by count
    scale: float = 1.0  # reflectance = (stored + offset) * scale
    offset: float | None = 0.0  # None where it varies from product to product
    backscatter: Literal["power", "amplitude"] | None = None  # of radar that is not in dB. None if it may be either.
    amplitude_gain: float = 0.0  # dB = 20 log10(amplitude) + this
    shown_as: str | None = None  # another row whose pictures are the same, so that heads and policies suit both

    def other_name(self, band: str) -> str | None:
        """B04 for red, and red for B04."""
        pairs = list(zip(COMMON_NAMES, self.common_bands, strict=False))
        return dict(pairs).get(band) or {own: common for common, own in pairs}.get(band)


def _bands(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _stacks(*orders: str) -> dict[int, tuple[str, ...]]:
    return {len(_bands(order)): _bands(order) for order in orders}


# EuroSAT moves B8A to the end. `bands.py` tells the two orders apart by where the dark cirrus band lies.
EUROSAT_STACK = _bands("B01 B02 B03 B04 B05 B06 B07 B08 B09 B10 B11 B12 B8A")

_LANDSAT = Sensor(
    name="landsat-c2",
    title="Landsat",
    kind="reflectance",
    product_names=r"L[CO]0[89]_L2S[PR]_",
    common_bands=_bands("B02 B03 B04 B05 B06 B07"),
    stacks=_stacks("B01 B02 B03 B04 B05 B06 B07", "B02 B03 B04 B05 B06 B07"),
    scale=2.75e-5,
    offset=-0.2 / 2.75e-5,
)
_LANDSAT_TM = replace(
    _LANDSAT,
    name="landsat-c2-tm",
    product_names=r"L[TE]0[457]_L2S[PR]_",
    common_bands=_bands("B01 B02 B03 B04 B05 B07"),
    stacks=_stacks("B01 B02 B03 B04 B05 B07"),
)
_SENTINEL_2 = Sensor(
    name="sentinel2-l2a",
    title="Sentinel-2",
    kind="reflectance",
    product_names=r"MSIL2A|S2MSI2A|sentinel-?s?2.*l2a",
    common_bands=_bands("B02 B03 B04 B08 B11 B12"),
    stacks=_stacks(
        "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12",
        "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B11 B12",
        "B02 B03 B04 B05 B06 B07 B08 B8A B11 B12",
    ),
    scale=1e-4,
    offset=None,
)
_PLANETSCOPE = Sensor(
    name="planetscope",
    title="PlanetScope",
    kind="reflectance",
    product_names=r"(AnalyticMS(_8b)?|_BGRN)_SR|atmospheric_correction",
    stacks=_stacks("blue green red nir", "coastal blue green_i green yellow red rededge nir"),
    scale=1e-4,
)
_SENTINEL_1 = Sensor(
    name="sentinel1",
    title="Sentinel-1",
    kind="radar",
    stacks=_stacks("VV", "VV VH", "VV VH VV_2 VH_2"),
)

# Their `product_names` are tried in this order.
_TABLE = (
    _LANDSAT,
    _LANDSAT_TM,
    # A Level-1 product's own MTL file comes before these scalings: see `landsat.py`.
    replace(_LANDSAT, name="landsat-c2-l1", product_names=r"L[CO]0[89]_L1(TP|GT|GS)_", scale=2e-5, offset=-5000.0),
    replace(_LANDSAT_TM, name="landsat-c2-tm-l1", product_names=r"L[TE]0[457]_L1(TP|GT|GS)_", kind="display"),
    replace(_LANDSAT, name="hls-l30", title="HLS", product_names=r"HLS[._]?L30", scale=1e-4, offset=0.0),
    replace(
        _SENTINEL_2,
        name="hls-s30",
        title="HLS",
        product_names=r"HLS[._]?S30",
        common_bands=_bands("B02 B03 B04 B8A B11 B12"),
        stacks={**_SENTINEL_2.stacks, **_stacks("B02 B03 B04 B8A B11 B12")},
        offset=0.0,
    ),
    replace(_SENTINEL_2, name="sentinel2-l1c", product_names=r"MSIL1C|S2MSI1C|sentinel-?s?2.*l1c"),
    _SENTINEL_2,
    _PLANETSCOPE,
    replace(_PLANETSCOPE, name="planetscope-radiance", product_names=r"AnalyticMS|_BGRN_", kind="uncalibrated"),
    Sensor(
        name="naip",
        title="NAIP",
        kind="display",
        product_names=r"\bm_\d{7}_[ns][ew]_\d\d_|(?<![a-z])naip(?![a-z])",
        stacks=_stacks("red green blue", "red green blue nir"),
    ),
    Sensor(
        name="micasense",
        title="MicaSense",
        kind="uncalibrated",
        stacks=_stacks("blue green red rededge nir", "blue green red rededge nir thermal"),
    ),
    replace(
        _SENTINEL_1,
        name="sentinel1-amplitude",
        product_names=r"_RTC\d\d_[A-Z]_[gs]a[um]|amplitude",
        backscatter="amplitude",
        shown_as="sentinel1",
    ),
    replace(
        _SENTINEL_1,
        name="sentinel1-power",
        product_names=r"_RTC\d\d_[A-Z]_[gs]p[um]|power|intensity|sentinel-1-rtc|RTC-S1",
        backscatter="power",
        shown_as="sentinel1",
    ),
    _SENTINEL_1,
    Sensor(name="palsar2", title="PALSAR-2", kind="radar", stacks=_stacks("HH", "HH HV"), amplitude_gain=-83.0),
)
SENSORS = {sensor.name: sensor for sensor in _TABLE}


def sensor_named(name: str) -> Sensor:
    simple = name.lower().replace("sentinel-", "sentinel").replace("palsar-", "palsar").replace("_", "-")
    if simple not in SENSORS:
        raise InputError(unknown_name("sensor", name, SENSORS))
    return SENSORS[simple]


def choose_sensor(named: str | None, recognised: Sensor | None) -> Sensor | None:
    """What the user names holds, unless the product's own name says which variant of that sensor it is."""
    if named is None:
        return recognised
    if named == ANY_RADAR:
        return recognised if recognised and recognised.kind == "radar" else _SENTINEL_1
    if recognised and recognised.name.startswith(f"{named}-"):
        return recognised
    return SENSORS[named]


def recognise(identifiers: str, band_names: Iterable[str | None], integers: bool) -> Sensor | None:
    """The sensor that the metadata points to. Band numbers alone, such as B2 to B4, could be any."""
    names = [name for name in band_names if name]
    bands = {meaning for name in names for meaning in meanings(name)}
    if {"HH", "HV"} & bands and integers and not {"VV", "VH"} & bands:
        return SENSORS["palsar2"]
    if {"VV", "VH", "HH", "HV"} & bands:
        return _named_in(" ".join([identifiers, *names]), is_radar=True) or _SENTINEL_1
    if named := _named_in(identifiers, is_radar=False):
        return named
    if {"B8A", "B12", "SCL"} & bands or re.search(r"T\d\d[A-Z]{3}_\d{8}T\d{6}", identifiers):
        return SENSORS["sentinel2-l1c" if "B10" in bands else "sentinel2-l2a"]
    return None


def _named_in(identifiers: str, is_radar: bool) -> Sensor | None:
    for sensor in _TABLE:
        may_be = sensor.product_names and (sensor.kind == "radar") == is_radar
        if may_be and re.search(str(sensor.product_names), identifiers, re.IGNORECASE):
            return sensor
    return None
