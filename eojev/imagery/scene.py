"""A product with its rendering: pictures of any part of it, on any grid."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.imagery.bands import name_bands
from eojev.imagery.product import Band, Product, fingerprint_of
from eojev.imagery.rendering import Rendering
from eojev.imagery.sensors import CLOUD_BANDS, QUALITY_BAND, SENSORS
from eojev.imagery.statistics import mean_and_deviation

log = logging.getLogger(__name__)

SCL_CLOUD_CLASSES = (3, 8, 9, 10)  # shadow, medium and high probability, cirrus
QA_PIXEL_CLOUD_BITS = 0b11110  # dilated cloud, cirrus, cloud, shadow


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
        grids = [band.raster.grid for band in self.shown]
        if len({grid.shape.yx for grid in grids}) > 1 and not all(grid.crs for grid in grids):
            raise ImageError(f"the bands of {self.product.name} differ in size, and have no CRS to align them by")
        return min(grids, key=lambda grid: grid.transform.a)

    @property
    def sensor_title(self) -> str | None:
        sensor = SENSORS[self.rendering.sensor] if self.rendering.sensor else self.product.sensor
        return sensor.title if sensor else None

    @property
    def cloud_band(self) -> Band | None:
        return next((band for band in self.product.bands if band.name in CLOUD_BANDS), None)

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.shown)

    def read(self, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
        """RGB [height, width, 3], black where there is no data, and where there is."""
        return self.rendering.colours(self._stored(self.shown, grid), self.shown[0].raster.header.palette)

    def read_rgba(self, grid: GeoBox) -> np.ndarray:
        """[height, width, 4], clear where there is no data."""
        rgb, valid = self.read(grid)
        return np.dstack([rgb, valid * np.uint8(255)])

    @cached_property
    def measured(self) -> dict[str, Band]:
        """Every band that holds measurements, in an order that does not depend on how they are stored."""
        names = name_bands(self.product, SENSORS.get(self.rendering.sensor or ""))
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

    def band_statistics(self, grid: GeoBox) -> np.ndarray:
        """The mean and deviation of each measured band over `grid`, as reflectance or decibels where known."""
        return mean_and_deviation(self.rendering.physical(self._stored(self.measured.values(), grid)))

    def clouds(self, grid: GeoBox) -> np.ndarray:
        """Where the product's own mask sees cloud or its shadow."""
        band = self.cloud_band
        if band is None:
            raise ImageError(f"{self.product.name} has no cloud mask (a band named {' or '.join(CLOUD_BANDS)})")
        codes = np.nan_to_num(band.raster.read([band.index], grid, classes=True)[0]).astype(int)
        return np.isin(codes, SCL_CLOUD_CLASSES) if band.name == "SCL" else codes & QA_PIXEL_CLOUD_BITS > 0

    def _stored(self, bands: Iterable[Band], grid: GeoBox) -> np.ndarray:
        is_palette = self.rendering.curve == "palette"
        has_alpha = self.rendering.sensor != "naip"
        parts = []
        for raster, together in groupby(bands, key=lambda band: band.raster):
            indices = [band.index for band in together]
            parts.append(raster.read(indices, grid, classes=is_palette, alpha=has_alpha))
        return np.concatenate(parts)
