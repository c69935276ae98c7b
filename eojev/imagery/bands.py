"""Which of a product's bands to show. Where the metadata leaves a doubt, the user is asked, never second-guessed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eojev.core.errors import RenderingError
from eojev.imagery.band_names import QUALITY_BAND, TRUE_COLOUR, WAVELENGTHS, band_name, meanings, wavelength_in
from eojev.imagery.product import Band, Product
from eojev.imagery.sensors import EUROSAT_STACK, Sensor

USUAL_POLARISATIONS = (("VV", "VH"), ("HH", "HV"), ("VV",), ("HH",), ("VH",), ("HV",))

Names = Sequence[str | None]


def as_product_of(sensor: Sensor, product: Product) -> Product:
    """A stack that does not name its bands gets the sensor's usual order."""
    names = _usual_order(product, sensor) if _are_default_names(product.names) else product.names
    bands = tuple(replace(band, name=name) for band, name in zip(product.bands, names, strict=True))
    is_recognised = product.sensor is not None and product.sensor.title == sensor.title
    return replace(product, sensor=sensor, bands=bands, is_recognised=is_recognised)


def choose_bands(product: Product, sensor: Sensor | None, wanted: Sequence[str] | None) -> tuple[int, ...]:
    """Positions in the product, from 0."""
    names = product.names
    is_radar = sensor is not None and sensor.kind == "radar"
    if wanted:
        positions = tuple(_required_position(product, name, sensor) for name in wanted)
        if len(positions) == 2 and not is_radar:
            raise RenderingError("two bands suit radar only; give --bands three for colour, or one for grey")
        return positions
    # Blue comes first in many a multispectral stack whose first band is tagged as red.
    if not (_are_default_names(names) and product.is_multispectral):
        usual_sets = USUAL_POLARISATIONS if is_radar else [TRUE_COLOUR]
        for usual in usual_sets:
            found = [position_of(name, names, sensor) for name in usual]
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


def position_of(wanted: str, names: Names, sensor: Sensor | None) -> int | None:
    """None also where several bands could be meant."""
    if wanted.isdecimal():
        return int(wanted) - 1 if 1 <= int(wanted) <= len(names) else None
    spellings = _spellings(band_name(wanted), sensor)
    for spelling in spellings:
        if spelling in names:
            return names.index(spelling)
    for spelling in spellings:
        candidates = [at for at, name in enumerate(names) if spelling in meanings(name)]
        if len(candidates) == 1:
            return candidates[0]
        wavelengths = np.array([wavelength_in(str(names[at])) for at in candidates], float)
        if candidates and spelling in WAVELENGTHS and np.isfinite(wavelengths).all():
            _, preferred, _ = WAVELENGTHS[spelling]
            return candidates[np.abs(wavelengths - preferred).argmin()]
    return None


def is_called(name: str | None, wanted: str, sensor: Sensor | None) -> bool:
    return not meanings(name).isdisjoint(_spellings(wanted, sensor))


def is_true_colour(shown: Names, sensor: Sensor | None) -> bool:
    """False only where the names show otherwise."""
    if len(shown) != 3:
        return True
    return all(name is None or is_called(name, colour, sensor) for name, colour in zip(shown, TRUE_COLOUR, strict=True))


def _usual_order(product: Product, sensor: Sensor) -> Names:
    count = len(product.bands)
    if sensor.kind != "display" and product.lead.alpha_band == count:
        return [*sensor.stacks.get(count - 1, product.names[:-1]), None]
    if count == 11 and 10 in sensor.stacks and _holds_codes(product.bands[-1]):
        return [*sensor.stacks[10], QUALITY_BAND]
    if sensor.stacks.get(count, ())[9:11] == ("B09", "B10") and _is_darker(product.bands[9], product.bands[10]):
        return EUROSAT_STACK
    return sensor.stacks.get(count, product.names)


def _are_default_names(names: Names) -> bool:
    """GDAL tags the first three bands of many a stack as red, green and blue by default."""
    return not any(names[3:]) and all(name in (None, usual) for name, usual in zip(names, TRUE_COLOUR, strict=False))


def _holds_codes(band: Band) -> bool:
    """Such as a cloud probability. Stored reflectance goes far higher."""
    return band.raster.header.holds_integers and band.sample().max(initial=0) <= 255


def _is_darker(band: Band, other: Band) -> bool:
    values, other_values = band.sample(), other.sample()
    return bool(values.size and other_values.size and np.median(values) < np.median(other_values))


def _spellings(name: str, sensor: Sensor | None) -> list[str]:
    other = sensor.other_name(name) if sensor else None
    return [name, other] if other else [name]


def _required_position(product: Product, wanted: str, sensor: Sensor | None) -> int:
    position = position_of(wanted, product.names, sensor)
    if position is None:
        raise RenderingError(f"{product.name} has no band {wanted!r}; it has {_listing(product.names)}")
    return position


def _listing(names: Names) -> str:
    if not any(names):
        return f"{len(names)} unnamed bands"
    return "the bands " + ", ".join(name or str(number) for number, name in enumerate(names, 1))
