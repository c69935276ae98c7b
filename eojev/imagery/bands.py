"""Which of a product's bands to show. Where the metadata leaves a doubt, the user is asked, never second-guessed."""

from collections.abc import Sequence

import numpy as np

from eojev.core.errors import RenderingError
from eojev.imagery.product import Band, Product
from eojev.imagery.sensors import EUROSAT_STACK, QUALITY_BAND, TRUE_COLOUR, Sensor, band_name

POLARISATIONS = (("VV", "VH"), ("HH", "HV"), ("VV",), ("HH",), ("VH",), ("HV",))
MOST_BANDS_OF_A_PHOTO = 5

Names = Sequence[str | None]


def name_bands(product: Product, sensor: Sensor | None) -> list[str | None]:
    """The bands' own names or, for a stack that has none, the sensor's usual order."""
    names = [band.name for band in product.bands]
    if sensor is None or not _are_default_names(names):
        return names
    if len(names) == 11 and 10 in sensor.stacks and _holds_codes(product.bands[-1]):
        return [*sensor.stacks[10], QUALITY_BAND]
    if len(names) == 13 and 13 in sensor.stacks and _is_darker(product.bands[9], product.bands[10]):
        return list(EUROSAT_STACK)
    return list(sensor.stacks.get(len(names), names))


def choose_bands(
    product: Product, names: Names, sensor: Sensor | None, wanted: Sequence[str] | None
) -> tuple[int, ...]:
    """Positions in the product, from 0."""
    is_radar = sensor is not None and sensor.kind == "radar"
    if wanted:
        positions = tuple(_required_position(product, name, names, sensor) for name in wanted)
        if len(positions) == 2 and not is_radar:
            raise RenderingError("two bands suit radar only; give --bands three for colour, or one for grey")
        return positions
    if len(names) <= MOST_BANDS_OF_A_PHOTO or not _are_default_names(names):
        usual_sets = POLARISATIONS if is_radar else [TRUE_COLOUR]
        for usual in usual_sets:
            found = [_position(name, names, sensor) for name in usual]
            if None not in found:
                return tuple(position for position in found if position is not None)
    colours = product.lead.header.colours
    if len(names) == 1 or colours == ("gray", "alpha"):
        return (0,)
    if len(names) == 3 and not any(names) and (sensor is None or colours == TRUE_COLOUR):
        return (0, 1, 2)
    remedy = "" if sensor else ", or the instrument with --sensor"
    raise RenderingError(
        f"{product.name} has {_listing(names)}, and nothing says which to show. "
        f"Name red, green and blue with --bands, such as --bands 3,2,1{remedy}"
    )


def is_true_colour(shown: Names, sensor: Sensor | None) -> bool:
    """False only where the names show otherwise."""
    if len(shown) != 3:
        return True
    return all(name in (None, *_spellings(colour, sensor)) for name, colour in zip(shown, TRUE_COLOUR, strict=True))


def _are_default_names(names: Names) -> bool:
    """GDAL tags the first three bands of many a stack as red, green and blue by default."""
    return set(names) <= {None, *TRUE_COLOUR}


def _holds_codes(band: Band) -> bool:
    """Such as a cloud probability. Stored reflectance goes far higher."""
    return band.raster.header.holds_integers and band.sample().max(initial=0) <= 255


def _is_darker(band: Band, other: Band) -> bool:
    values, other_values = band.sample(), other.sample()
    return bool(values.size and other_values.size and np.median(values) < np.median(other_values))


def _spellings(name: str, sensor: Sensor | None) -> list[str]:
    own = sensor.band_called(name) if sensor else None
    return [name, own] if own else [name]


def _position(wanted: str, names: Names, sensor: Sensor | None) -> int | None:
    if wanted.isdecimal():
        return int(wanted) - 1 if 1 <= int(wanted) <= len(names) else None
    for spelling in _spellings(band_name(wanted), sensor):
        if spelling in names:
            return names.index(spelling)
    return None


def _required_position(product: Product, wanted: str, names: Names, sensor: Sensor | None) -> int:
    position = _position(wanted, names, sensor)
    if position is None:
        raise RenderingError(f"{product.name} has no band {wanted!r}; it has {_listing(names)}")
    return position


def _listing(names: Names) -> str:
    if not any(names):
        return f"{len(names)} unnamed bands"
    return "the bands " + ", ".join(name or str(number) for number, name in enumerate(names, 1))
