"""A product with its rendering: pictures of any part of it, on any grid."""

import contextlib
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError, stop_if_unwanted
from eojev.imagery import grids
from eojev.imagery.band_names import CLOUD_BANDS, QUALITY_BAND, meanings
from eojev.imagery.fill import FillRule
from eojev.imagery.product import Band, Product, fingerprint_of
from eojev.imagery.raster import CLASSES, Masking, Raster
from eojev.imagery.rendering import Rendering
from eojev.imagery.statistics import mean_and_deviation

log = logging.getLogger(__name__)

SCL_CLOUD_CLASSES = (3, 8, 9, 10)  # shadow, medium and high probability, cirrus
CLOUD_BITS = {
    "QA_PIXEL": 0b11110,  # dilated cloud, cirrus, cloud, shadow
    "FMASK": 0b1110,  # cloud, next to it, shadow
}
PIXELS_AT_ONCE = 2_000_000  # They are float32 until they are rendered.


@dataclass(frozen=True)
class Scene:
    product: Product
    rendering: Rendering

    @cached_property
    def shown(self) -> list[Band]:
        return [self.product.bands[position] for position in self.rendering.positions]

    @cached_property
    def grid(self) -> GeoBox:
        """That of the finest band shown."""
        own = [band.raster.grid for band in self.shown]
        if len({grid.shape.yx for grid in own}) > 1 and not all(grid.crs for grid in own):
            raise ImageError(f"the bands of {self.product.name} differ in size, and have no CRS to align them by")
        return min(own, key=lambda grid: grid.transform.a)

    @property
    def sensor_title(self) -> str | None:
        return self.product.sensor.title if self.product.sensor else None

    @property
    def appearances(self) -> set[str]:
        return {self.rendering.appearance()}

    @property
    def cloud_band(self) -> Band | None:
        return next((band for band in self.product.bands if meanings(band.name) & set(CLOUD_BANDS)), None)

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.shown)

    def files(self) -> dict[str, list[str]]:
        """The paths and URLs behind each band that a run may read. Bands of one file count as the first of them."""
        bands = [*self.shown, *self.measured.values(), *filter(None, [self.cloud_band])]
        found: dict[Raster, str] = {}
        for band in bands:
            with contextlib.suppress(ImageError):  # A cloud mask may be out of reach, and not be asked for.
                found.setdefault(band.raster, band.name or "")
        return {name: raster.files() for raster, name in found.items()}

    def reported(self, is_cut: bool) -> Rendering:
        """The rendering, with what is taken for fill among its reasons. `is_cut` if it is not shown whole."""
        rule = self._masking(self.grid).fill
        if rule is FillRule.NONE or (rule is FillRule.BLACK_BORDER and not is_cut):
            return self.rendering
        raster, indices = next(_by_raster(self.shown))
        try:
            notes = [fill.describe() for fill in raster.fills(indices)]
        except ImageError:
            notes = []  # The chips at that border will say why.
        return self.rendering.model_copy(update={"reasons": (*self.rendering.reasons, *notes)})

    def read(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        """RGB [height, width, 3], black where there is no data, and where there is."""
        masking = self._masking(grid)
        palette = self.shown[0].raster.header.palette
        if grid.width * grid.height <= PIXELS_AT_ONCE:
            return self.rendering.colours(_values(self.shown, grid, masking), palette)
        pixels = np.empty((*grid.shape.yx, 3), np.uint8)
        valid = np.empty(grid.shape.yx, bool)
        step = max(1, PIXELS_AT_ONCE // grid.width)
        for top in range(0, grid.height, step):
            stop_if_unwanted()
            rows = slice(top, top + step)
            strip = grids.window(grid, 0, top, grid.width, len(valid[rows]))
            pixels[rows], valid[rows] = self.rendering.colours(_values(self.shown, strip, masking), palette)
        return pixels, valid

    def is_stored_on(self, grid: GeoBox, bands: Iterable[Band]) -> bool:
        """Whether those bands need no resampling onto `grid`, so that a part of a window is as if read alone."""
        return all(raster.is_stored_on(grid) for raster, _ in _by_raster(bands))

    def shows_as_it_is(self, raster: Raster) -> bool:
        """Whether the whole picture is the first three bands of that raster, with only black taken for fill."""
        is_all_of_it = [(band.raster, band.index) for band in self.shown] == [(raster, 1), (raster, 2), (raster, 3)]
        is_plain = self.grid == raster.header.grid and self._masking(self.grid).fill is FillRule.BLACK_BORDER
        return is_all_of_it and is_plain and self.rendering.is_untouched

    def read_rgba(self, grid: GeoBox) -> np.ndarray:
        """[height, width, 4], clear where there is no data."""
        rgb, valid = self.read(grid)
        return np.dstack([rgb, valid * np.uint8(255)])

    @cached_property
    def measured(self) -> dict[str, Band]:
        """Every band that holds measurements, in an order that does not depend on how they are stored."""
        names = self.product.names
        if self.rendering.curve in ("display", "palette") and len(names) <= 3:
            return {}  # The picture says it all.
        bands = {}
        for number, (name, band) in enumerate(zip(names, self.product.bands, strict=True), 1):
            try:
                if name not in (*CLOUD_BANDS, QUALITY_BAND) and band.index != band.raster.alpha_band:
                    has_own_name = name is not None and name not in bands
                    bands[str(name) if has_own_name else f"band {number:03}"] = band
            except ImageError as error:
                log.warning("The band %s gets no statistics: %s", name, error)
        return dict(sorted(bands.items()))

    def measurements(self, grid: GeoBox) -> np.ndarray:
        """[measured bands, height, width], as reflectance or decibels where known, with NaN for no data."""
        return self.rendering.physical(_values(self.measured.values(), grid, self._masking(grid)))

    def band_statistics(self, grid: GeoBox) -> np.ndarray:
        """The mean and deviation of each measured band over `grid`."""
        return mean_and_deviation(self.measurements(grid)).ravel()

    def clouds(self, grid: GeoBox) -> np.ndarray:
        """Where the product's own mask sees cloud or its shadow."""
        band = self.cloud_band
        if band is None:
            raise ImageError(f"{self.product.name} has no cloud mask (a band named {' or '.join(CLOUD_BANDS)})")
        codes = np.nan_to_num(band.raster.read([band.index], grid, CLASSES)[0]).astype(int)
        for name, bits in CLOUD_BITS.items():
            if name in meanings(band.name):
                return codes & bits > 0
        return np.isin(codes, SCL_CLOUD_CLASSES)

    def _masking(self, grid: GeoBox) -> Masking:
        rendering = self.rendering
        if rendering.curve == "palette":
            return CLASSES
        is_from_a_sensor = rendering.sensor is not None and rendering.curve not in ("display", "stretch")
        if is_from_a_sensor or self.product.is_multispectral:
            rule = FillRule.ANYWHERE
        elif grid.crs is None and rendering.curve == "display" and grid == self.grid:
            rule = FillRule.BLACK_BORDER
        else:
            rule = FillRule.BORDER
        return Masking(rule, alpha=rendering.sensor != "naip")


def _by_raster(bands: Iterable[Band]) -> Iterator[tuple[Raster, list[int]]]:
    for raster, together in groupby(bands, key=lambda band: band.raster):
        yield raster, [band.index for band in together]


def _values(bands: Collection[Band], grid: GeoBox, masking: Masking) -> np.ndarray:
    """[bands, height, width], with NaN for no data."""
    parts = [raster.read(indices, grid, masking) for raster, indices in _by_raster(bands)]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    for at, band in enumerate(bands):
        if band.calibration:
            values[at] = band.calibrated(values[at])
    return values
