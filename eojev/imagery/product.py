"""One acquisition: its bands, wherever they are stored, and what its metadata says."""

import datetime
import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eojev.imagery.raster import Raster
from eojev.imagery.sensors import Sensor, band_name, recognise
from eojev.imagery.storage import open_raster

DATE_TAGS = ("ACQUISITION_DATE", "DATE_ACQUIRED", "PRODUCT_START_TIME", "ACQUISITIONDATETIME", "SENSING_TIME")


@dataclass(frozen=True)
class Band:
    name: str | None
    open: Callable[[], Raster]  # A STAC item lists many files, and a run needs few of them.
    index: int = 1

    @classmethod
    def in_file(cls, name: str, location: str) -> "Band":
        return cls(name, functools.cache(lambda: open_raster(location)))

    @property
    def raster(self) -> Raster:
        return self.open()


@dataclass(frozen=True)
class Product:
    name: str
    bands: tuple[Band, ...]
    sensor: Sensor | None = None
    date: str | None = None
    offset: tuple[float, str] | None = None  # of Sentinel-2 reflectance in stored units, and who says so

    @classmethod
    def of_raster(cls, raster: Raster) -> "Product":
        header = raster.header
        colours = [colour if colour in ("red", "green", "blue", "nir") else None for colour in header.colours]
        names = [band_name(text) if text else colour for text, colour in zip(header.descriptions, colours, strict=True)]
        # Descriptions such as "Band 1" say less than a colour interpretation does.
        names = [
            colour if name and re.fullmatch(r"(band|layer)[ _]?\d+", name) else name
            for name, colour in zip(names, colours, strict=True)
        ]
        bands = tuple(Band(name, lambda: raster, index) for index, name in enumerate(names, 1))
        file_name = Path(raster.name).name
        identifiers = " ".join([file_name, *(header.tags.get(key, "") for key in ("PRODUCT_TYPE", "PRODUCT_URI"))])
        # A lone band has no colours to get right, and a name alone would not say which band it is.
        sensor = recognise(identifiers, names, "int" in header.dtype) if len(bands) > 1 or names[0] else None
        date = find_date([*(header.tags.get(tag, "") for tag in DATE_TAGS), file_name])
        return cls(raster.name, bands, sensor, date, offset_in_header(raster))

    @property
    def lead(self) -> Raster:
        """A file to judge the product by: one that is likely to be shown, since the others may be out of reach."""
        return next((band for band in self.bands if band.name in ("B03", "green")), self.bands[0]).raster

    def fingerprint(self, bands: Iterable[Band]) -> str:
        """Of the files that hold `bands`."""
        rasters = dict.fromkeys(band.raster for band in bands)
        return hashlib.sha256(" ".join(raster.fingerprint() for raster in rasters).encode()).hexdigest()[:16]


def offset_in_header(raster: Raster) -> tuple[float, str] | None:
    tags: Mapping[str, Any] = raster.header.tags
    for key, value in tags.items():
        if key.startswith(("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")) and re.fullmatch(r"-?\d+(\.\d*)?", value):
            return float(value), f"the file's {key} tag"
    for scale, offset in raster.header.scaling:
        if offset and scale:
            return round(offset / scale, 3), "the file's scale and offset"
    return None


def find_date(texts: Iterable[str]) -> str | None:
    """The first real date written as 20221005 or 2022-10-05."""
    for text in texts:
        for year, _, month, day in re.findall(r"(?<!\d)((?:19|20)\d\d)(-?)(\d\d)\2(\d\d)(?!\d)", text):
            try:
                return datetime.date(int(year), int(month), int(day)).isoformat()
            except ValueError:
                continue
    return None
