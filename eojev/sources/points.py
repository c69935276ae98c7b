"""Places in a spreadsheet, as latitude and longitude."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import shapely

from eojev.core.errors import InputError
from eojev.core.spreadsheets import Spreadsheet

# Also as in `Lat (deg)`, `gps_longitude` and `decimalLatitude`.
_AROUND = r"(?:gps|decimal|site|plot)?{}(?:dd|deg|degrees|wgs84|n|e)?"
LATITUDE = re.compile(_AROUND.format("lat(?:itude)?"))
LONGITUDE = re.compile(_AROUND.format("(?:lon|long|lng|longitude)"))
_DEGREES = re.compile(r"([-+]?\d+(?:\.\d*)?(?:E[-+]?\d+)?)\s*\N{DEGREE SIGN}?\s*([NSEW]?)")


def coordinate_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """Those of latitude and longitude."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    latitudes = [at for at, name in enumerate(names) if LATITUDE.fullmatch(name)]
    longitudes = [at for at, name in enumerate(names) if LONGITUDE.fullmatch(name)]
    return (latitudes[0], longitudes[0]) if latitudes and longitudes else None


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
