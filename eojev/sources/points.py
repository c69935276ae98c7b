"""Places in a spreadsheet, as latitude and longitude."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import shapely

from eojev.core.errors import InputError
from eojev.core.spreadsheets import Spreadsheet

LATITUDE = {"lat", "latitude"}
LONGITUDE = {"lon", "long", "lng", "longitude"}
_DEGREES = re.compile(r"([-+]?\d+(?:\.\d*)?(?:E[-+]?\d+)?)\s*\N{DEGREE SIGN}?\s*([NSEW]?)")


def coordinate_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """Those of latitude and longitude."""
    latitude, longitude = _column_called(LATITUDE, header), _column_called(LONGITUDE, header)
    return None if latitude is None or longitude is None or latitude == longitude else (latitude, longitude)


def _column_called(spellings: set[str], header: Sequence[str]) -> int | None:
    """Also as in `Lat (deg)`, `gps_longitude` and `decimalLatitude`. Of several, the one with the plainest name."""
    words = [[word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", cell)] for cell in header]
    found = [at for at, own in enumerate(words) if spellings.intersection(own)]
    return min(found, key=lambda at: len(words[at]), default=None)


def points_in(sheet: Spreadsheet) -> np.ndarray:
    """In WGS 84, with None for a row that gives no place."""
    columns = coordinate_columns(sheet.header)
    assert columns is not None
    latitudes = _degrees(sheet, columns[0], limit=90)
    longitudes = _degrees(sheet, columns[1], limit=360)
    points = np.full(len(sheet.rows), None)
    has_a_place = np.isfinite(latitudes + longitudes)
    points[has_a_place] = shapely.points(longitudes[has_a_place], latitudes[has_a_place])
    return points


def _degrees(sheet: Spreadsheet, column: int, limit: float) -> np.ndarray:
    values = []
    for cell in sheet.column(column):
        text = (
            unicodedata.normalize("NFKC", cell)
            .strip()
            .upper()
            .removeprefix("'")
            .replace(",", ".")
            .replace("\N{MINUS SIGN}", "-")
        )
        number = _DEGREES.fullmatch(text)
        if text in ("", "NA", "N/A", "NAN"):
            values.append(math.nan)
        elif number and abs(float(number[1])) <= limit:
            values.append(-abs(float(number[1])) if number[2] in ("S", "W") else float(number[1]))
        else:
            raise InputError(
                f"{sheet.origin}: {sheet.header[column]} is in decimal degrees from -{limit} to {limit}, not {cell!r}"
            )
    return np.array(values, float)
