"""A product with its rendering: pictures of any part of it, on any grid."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from d3_runtime import ImageError
from eojev.imagery.grid import Grid
from eojev.imagery.product import Band, Product
from eojev.imagery.rendering import Rendering
from eojev.imagery.sensors import CLOUD_BANDS, SENSORS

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
    def grid(self) -> Grid:
        """That of the finest band shown."""
        grids = [band.raster.grid for band in self.shown]
        if len({(grid.width, grid.height) for grid in grids}) > 1 and not all(grid.crs for grid in grids):
            raise ImageError(f"the bands of {self.product.name} differ in size, and have no CRS to align them by")
        return min(grids, key=lambda grid: grid.transform.a)

    @property
    def sensor_title(self) -> str | None:
        sensor = SENSORS[self.rendering.sensor] if self.rendering.sensor else self.product.sensor
        return sensor.title if sensor else None

    @property
    def cloud_band(self) -> Band | None:
        return next((band for band in self.product.bands if band.name in CLOUD_BANDS), None)

    def fingerprint(self) -> str:
        return self.product.fingerprint(self.shown)

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """RGB [height, width, 3], black where there is no data, and where there is."""
        is_palette, has_alpha = self.rendering.curve == "palette", self.rendering.sensor != "naip"
        stored = np.concatenate(
            [
                raster.read([band.index for band in bands], grid, classes=is_palette, alpha=has_alpha)
                for raster, bands in groupby(self.shown, key=lambda band: band.raster)
            ]
        )
        return self.rendering.colours(stored, self.shown[0].raster.header.palette)

    def clouds(self, grid: Grid) -> np.ndarray:
        """Where the product's own mask sees cloud or its shadow."""
        if (band := self.cloud_band) is None:
            raise ImageError(f"{self.product.name} has no cloud mask (a band named {' or '.join(CLOUD_BANDS)})")
        codes = np.nan_to_num(band.raster.read([band.index], grid, classes=True)[0]).astype(int)
        return np.isin(codes, SCL_CLOUD_CLASSES) if band.name == "SCL" else codes & QA_PIXEL_CLOUD_BITS > 0
