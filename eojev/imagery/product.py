"""One acquisition: its bands, wherever they are stored, and what its metadata says."""

import datetime
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.digests import short_digest
from eojev.imagery.band_names import band_name, meanings
from eojev.imagery.files import open_location
from eojev.imagery.raster import Header, Raster, finite_values
from eojev.imagery.sensors import Sensor, recognise

DATE_TAGS = ("ACQUISITION_DATE", "DATE_ACQUIRED", "PRODUCT_START_TIME", "ACQUISITIONDATETIME", "SENSING_TIME")
PRODUCT_TAGS = ("PRODUCT_TYPE", "PRODUCT_URI", "LANDSAT_PRODUCT_ID", "TIFFTAG_IMAGEDESCRIPTION")
COLOUR_NAMES = ("red", "green", "blue", "nir")


class Offset(NamedTuple):
    """Of Sentinel-2 reflectance."""

    value: float  # in stored units
    reason: str  # the metadata that says so or, once it is settled, how it was


class Calibration(NamedTuple):
    """reflectance = stored * gain + bias"""

    gain: float
    bias: float


@dataclass(frozen=True)
class Band:
    name: str | None
    open: Callable[[], Raster]  # A STAC item lists many files, and a run needs few of them.
    index: int = 1
    calibration: Calibration | None = None  # where each band has its own

    @classmethod
    def in_file(cls, name: str, location: str) -> "Band":
        return cls(name, functools.cache(lambda: open_location(location)))

    @classmethod
    def all_of(cls, raster: Raster, names: Iterable[str | None]) -> tuple["Band", ...]:
        return tuple(cls(name, lambda: raster, index) for index, name in enumerate(names, 1))

    @property
    def raster(self) -> Raster:
        return self.open()

    def calibrated(self, stored: np.ndarray) -> np.ndarray:
        return stored * self.calibration.gain + self.calibration.bias if self.calibration else stored

    def sample_windows(self, area: GeoBox | None = None) -> list[np.ndarray]:
        return list(map(self.calibrated, self.raster.sample_windows(self.index, area)))

    def sample(self, area: GeoBox | None = None) -> np.ndarray:
        """Valid values only."""
        return finite_values(self.sample_windows(area))


@dataclass(frozen=True)
class Product:
    name: str
    bands: tuple[Band, ...]
    sensor: Sensor | None = None
    date: str | None = None
    offset: Offset | None = None
    is_recognised: bool = False  # whether its own metadata points to the sensor that it is rendered for

    @classmethod
    def of_raster(cls, raster: Raster) -> "Product":
        header = raster.header
        names = list(map(_name_of_band, header.descriptions, header.colours))
        file_name = Path(raster.name).name
        sensor = None
        # A lone band has no colours to get right, and a file name alone would not say which band it is.
        if len(names) > 1 or names[0]:
            identifiers = [file_name, *(header.tags.get(tag, "") for tag in PRODUCT_TAGS)]
            sensor = recognise(" ".join(identifiers), names, header.holds_integers)
        date = find_date([*(header.tags.get(tag, "") for tag in DATE_TAGS), file_name])
        return cls(raster.name, Band.all_of(raster, names), sensor, date, offset_in(header))

    @functools.cached_property
    def names(self) -> tuple[str | None, ...]:
        return tuple(band.name for band in self.bands)

    @functools.cached_property
    def lead_band(self) -> Band:
        """One to judge the product by: likely to be shown, since the others may be out of reach."""
        green = [band for band in self.bands if meanings(band.name) & {"B03", "green"}]
        return (green or self.bands)[0]

    @property
    def lead(self) -> Raster:
        return self.lead_band.raster

    @functools.cached_property
    def is_multispectral(self) -> bool:
        """A photo has three colours, and perhaps alpha or 8 bits of near infrared."""
        if len(self.bands) != 4:
            return len(self.bands) > 4
        return self.lead.header.dtype != "uint8" and self.lead.alpha_band is None

    @property
    def is_calibrated(self) -> bool:
        return self.lead_band.calibration is not None


def fingerprint_of(bands: Iterable[Band]) -> str:
    """Of the files that hold `bands`."""
    rasters = dict.fromkeys(band.raster for band in bands)
    return short_digest(" ".join(raster.fingerprint for raster in rasters))


def offset_in(header: Header) -> Offset | None:
    for key, value in header.tags.items():
        if key.startswith(("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")) and re.fullmatch(r"-?\d+(\.\d*)?", value):
            return Offset(float(value), f"the file's {key} tag")
    for scale, offset in header.scaling:
        if offset and scale:
            return Offset(round(offset / scale, 3), "the file's scale and offset")
    return None


def find_date(texts: Iterable[str]) -> str | None:
    """The first real date written as 20221005 or 2022-10-05 or, as HLS does, as the day of the year."""
    for text in texts:
        for year, _, month, day in re.findall(r"(?<!\d)((?:19|20)\d\d)(-?)(\d\d)\2(\d\d)(?!\d)", text):
            try:
                return datetime.date(int(year), int(month), int(day)).isoformat()
            except ValueError:
                continue
        if ordinal := re.search(r"\.(20\d\d)([0-3]\d\d)T\d{6}\.", text):
            return (datetime.date(int(ordinal[1]), 1, 1) + datetime.timedelta(int(ordinal[2]) - 1)).isoformat()
    return None


def _name_of_band(description: str | None, colour: str) -> str | None:
    name = band_name(description or "")
    # Descriptions such as "Band 1" say less than a colour interpretation does.
    if name and not re.fullmatch(r"(band|layer)[ _]?\d+", name):
        return name
    return colour if colour in COLOUR_NAMES else None
