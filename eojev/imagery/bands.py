"""Which of a product's bands to show. Where the metadata leaves a doubt, the user is asked, never second-guessed."""

from collections.abc import Sequence

import numpy as np

from eojev.errors import RenderingError
from eojev.imagery.product import Band, Product
from eojev.imagery.sensors import EUROSAT_STACK, QUALITY_BAND, Sensor, band_name

TRUE_COLOUR = ("red", "green", "blue")
POLARISATIONS = (("VV", "VH"), ("HH", "HV"), ("VV",), ("HH",), ("VH",), ("HV",))


def name_bands(product: Product, sensor: Sensor | None) -> list[str | None]:
    """The bands' own names or, for a stack that has none, the sensor's usual order."""
    names = [band.name for band in product.bands]
    usual = sensor.stacks.get(len(names)) if sensor else None
    if sensor and len(names) == 11 and 10 in sensor.stacks and _holds_codes(product.bands[-1]):
        usual = (*sensor.stacks[10], QUALITY_BAND)
    # GDAL tags the first three bands of many a stack as red, green and blue by default.
    if usual is None or not set(names) <= {None, *TRUE_COLOUR}:
        return names
    if len(usual) == 13:
        tenth, eleventh = (band.raster.sample(band.index, band.raster.grid) for band in product.bands[9:11])
        if tenth.size and eleventh.size and np.median(tenth) < np.median(eleventh):
            return list(EUROSAT_STACK)
    return list(usual)


def choose_bands(
    product: Product, names: Sequence[str | None], sensor: Sensor | None, wanted: Sequence[str] | None
) -> tuple[int, ...]:
    """Positions in the product, from 0."""
    if wanted:
        found = [_position(name, names, sensor) for name in wanted]
        if None in found:
            raise RenderingError(f"{product.name} has no band {wanted[found.index(None)]!r}; it has {_listing(names)}")
        if len(found) == 2 and not (sensor and sensor.kind == "radar"):
            raise RenderingError("two bands suit radar only; give --bands three for colour, or one for grey")
        return tuple(position for position in found if position is not None)
    for usual in POLARISATIONS if sensor and sensor.kind == "radar" else [TRUE_COLOUR]:
        found = [_position(name, names, sensor) for name in usual]
        if None not in found and (len(names) <= 5 or not set(names) <= {None, *TRUE_COLOUR}):
            return tuple(position for position in found if position is not None)
    colours = product.lead.header.colours
    if len(names) == 1 or colours == ("gray", "alpha"):
        return (0,)
    if list(names) == [None] * 3 and not (sensor and colours != TRUE_COLOUR):
        return (0, 1, 2)
    remedy = "" if sensor else ", or the instrument with --sensor"
    raise RenderingError(
        f"{product.name} has {_listing(names)}, and nothing says which to show. "
        f"Name red, green and blue with --bands, such as --bands 3,2,1{remedy}"
    )


def is_true_colour(shown: Sequence[str | None], sensor: Sensor | None) -> bool:
    """False only where the names show otherwise."""
    visible = [(None, colour, sensor.common_names.get(colour) if sensor else None) for colour in TRUE_COLOUR]
    return len(shown) != 3 or all(name in spellings for name, spellings in zip(shown, visible, strict=True))


def _holds_codes(band: Band) -> bool:
    """Such as a cloud probability. Stored reflectance goes far higher."""
    values = band.raster.sample(band.index, band.raster.grid)
    return "int" in band.raster.header.dtype and values.max(initial=0) <= 255


def _position(wanted: str, names: Sequence[str | None], sensor: Sensor | None) -> int | None:
    if wanted.isdecimal():
        return int(wanted) - 1 if 1 <= int(wanted) <= len(names) else None
    name = band_name(wanted)
    for spelling in (name, sensor.common_names.get(name) if sensor else None):
        if spelling and spelling in names:
            return names.index(spelling)
    return None


def _listing(names: Sequence[str | None]) -> str:
    if not any(names):
        return f"{len(names)} unnamed bands"
    return f"the bands {', '.join(name or str(number) for number, name in enumerate(names, 1))}"
