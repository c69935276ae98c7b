"""One file or array. Whatever its storage, it reads as float32 on a north-up grid, with NaN where there is no data."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import rasterio.crs
import rasterio.warp
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.windows import Window

from eojev.imagery import grids
from eojev.imagery.projection import for_gdal

# Never a measurement, and often left undeclared.
FILL_VALUES_FROM = -9999
SAMPLE_SIDE = 512
SAMPLE_WINDOWS = 8  # along each axis
MASK_BAND = 0
_PIXEL_CRS = rasterio.crs.CRS.from_epsg(3857)  # The warper needs one, even between two grids that have none.

Palette = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Header:
    grid: GeoBox  # as stored, so perhaps not north-up
    dtype: str
    colours: tuple[str, ...]  # each band's colour interpretation
    descriptions: tuple[str | None, ...]
    nodata: float | None = None
    scaling: tuple[tuple[float, float], ...] = ()  # each band's scale and offset, if any is declared
    tags: Mapping[str, str] = field(default_factory=dict)
    palette: Palette | None = None
    bits: int | None = None  # where fewer than the type holds
    has_mask: bool = False
    has_overviews: bool = False
    block_height: int = 1

    @property
    def band_count(self) -> int:
        return len(self.colours)

    @property
    def holds_integers(self) -> bool:
        return "int" in self.dtype

    def scale_and_offset(self, band: int) -> tuple[float, float]:
        return self.scaling[band - 1] if self.scaling else (1.0, 0.0)


class Raster(ABC):
    """Anything that has a grid and gives windows of it. Bands count from 1."""

    def __init__(self, name: str, header: Header) -> None:
        self.name = name  # safe to print and to store
        self.header = header
        self.grid = grids.north_up(header.grid)

    @abstractmethod
    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        """The stored values of a window inside the raster, decimated to `shape`."""

    @abstractmethod
    def _content_digest(self) -> str: ...

    @functools.cached_property
    def fingerprint(self) -> str:
        return self._content_digest()

    def read(self, bands: Sequence[int], grid: GeoBox, *, classes: bool = False, alpha: bool = True) -> np.ndarray:
        """[bands, height, width] on `grid`. With `classes`, values are never blended and zero is a value."""
        out = np.full((len(bands), grid.height, grid.width), np.nan, np.float32)
        corner = self._corner_of(grid)
        if corner is None:
            self._warp_into(out, bands, grid, classes, alpha)
            return out
        col, row = corner
        left, right = max(col, 0), min(col + grid.width, self.header.grid.width)
        top, bottom = max(row, 0), min(row + grid.height, self.header.grid.height)
        if left < right and top < bottom:
            window = Window(left, top, right - left, bottom - top)
            values = self._masked(bands, window, (window.height, window.width), classes, alpha)
            out[:, top - row : bottom - row, left - col : right - col] = values
        return out

    def sample(self, band: int, area: GeoBox | None = None) -> np.ndarray:
        """Valid values from all over `area`, or the whole raster, at a cost that does not grow with it."""
        parts = [self.read([band], part) for part in self._sample_grids(area or self.grid)]
        return _finite_values(parts)

    @functools.cached_property
    def alpha_band(self) -> int | None:
        """The transparency band, if there is a true one. Many NAIP files tag their near infrared as alpha."""
        if "alpha" not in self.header.colours:
            return None
        band = self.header.colours.index("alpha") + 1
        parts = [self.read([band], part, classes=True, alpha=False) for part in self._sample_grids(self.grid)]
        values = _finite_values(parts)
        shown = values[values > 0]
        if not shown.size or shown.max() < 255:
            return None
        # Transparency is mostly all or nothing. Infrared light is mostly in between.
        return band if np.mean(shown == shown.max()) > 0.5 else None

    def _sample_grids(self, area: GeoBox) -> list[GeoBox]:
        own = self.grid
        if own.crs:
            own = grids.cropped_to(own, grids.outline_on(area, own).bounds)
        if self.header.has_overviews or max(own.shape) <= 4 * SAMPLE_SIDE:
            return [grids.shrunk_to(own, SAMPLE_SIDE)]
        # Without overviews, a decimated read would decode the whole file.
        side = SAMPLE_SIDE // SAMPLE_WINDOWS
        middles = np.arange(SAMPLE_WINDOWS) + 0.5
        cols = middles * own.width // SAMPLE_WINDOWS
        rows = middles * own.height // SAMPLE_WINDOWS
        return [grids.window(own, int(col), int(row), side, side) for row in rows for col in cols]

    def _corner_of(self, grid: GeoBox) -> tuple[int, int] | None:
        """The column and row where `grid` starts, if its pixels are the stored ones."""
        if grid.crs != self.header.grid.crs:
            return None
        to_stored = ~self.header.grid.transform @ grid.transform
        col, row = round(to_stored.c), round(to_stored.f)
        is_aligned = to_stored.almost_equals(Affine.translation(col, row), grids.PIXEL_TOLERANCE)
        return (col, row) if is_aligned else None

    def _masked(
        self, bands: Sequence[int], window: Window, shape: tuple[int, int], classes: bool, alpha: bool
    ) -> np.ndarray:
        header = self.header
        stored = self._stored(bands, window, shape)
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32)
        if header.nodata is not None:
            missing = stored == header.nodata
            # In a photo, 0 in one channel is a dark colour.
            np.copyto(values, np.nan, where=missing.all(0) if header.dtype == "uint8" else missing)
        elif not classes:
            np.copyto(values, np.nan, where=~stored.any(0))  # an undeclared black border
        if stored.dtype.kind != "u":
            values[(values <= FILL_VALUES_FROM) | np.isinf(values)] = np.nan
        if header.has_mask:
            np.copyto(values, np.nan, where=self._stored([MASK_BAND], window, shape) == 0)
        elif alpha and self.alpha_band:
            np.copyto(values, np.nan, where=self._stored([self.alpha_band], window, shape) == 0)
        return values

    def _warp_into(self, out: np.ndarray, bands: Sequence[int], grid: GeoBox, classes: bool, alpha: bool) -> None:
        """Mask first, then resample, so that no fill value bleeds into its neighbours."""
        stored = self.header.grid
        points = np.array(grids.outline_on(grid, self.grid).exterior.coords)
        points = points[np.isfinite(points).all(1)]
        if not len(points):
            return
        cols, rows = ~stored.transform @ (points[:, 0], points[:, 1])
        stored_per_wanted = math.sqrt(np.ptp(cols) * np.ptp(rows) / (grid.width * grid.height))
        margin = 2 * max(1, math.ceil(stored_per_wanted))
        left, right = _span(cols, margin, stored.width)
        top, bottom = _span(rows, margin, stored.height)
        if left == right or top == bottom:
            return
        window = Window(left, top, right - left, bottom - top)
        step = max(1, stored_per_wanted / 2)
        height, width = math.ceil(window.height / step), math.ceil(window.width / step)
        to_stored = Affine.translation(left, top) @ Affine.scale(window.width / width, window.height / height)
        rasterio.warp.reproject(
            self._masked(bands, window, (height, width), classes, alpha),
            out,
            src_crs=for_gdal(stored.crs) or _PIXEL_CRS,
            src_transform=stored.transform @ to_stored,
            dst_crs=for_gdal(grid.crs) or _PIXEL_CRS,
            dst_transform=grid.transform,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=Resampling.nearest if classes else Resampling.bilinear,
        )


def _span(positions: np.ndarray, margin: int, size: int) -> tuple[int, int]:
    start, stop = np.clip([math.floor(positions.min()) - margin, math.ceil(positions.max()) + margin], 0, size)
    return int(start), int(stop)


def _finite_values(parts: Sequence[np.ndarray]) -> np.ndarray:
    values = np.concatenate([part.ravel() for part in parts])
    return values[np.isfinite(values)]
