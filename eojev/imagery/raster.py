"""One file or array. Whatever its storage, it reads as float32 on a north-up grid, with NaN where there is no data."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import rasterio.warp
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.windows import Window

from eojev.imagery.grid import PIXEL_TRANSFORM, Grid

# Never a measurement, and often left undeclared.
FILL_VALUES_FROM = -9999
SAMPLE_SIDE = 512
SAMPLE_WINDOWS = 8  # along each axis
_PIXEL_CRS = CRS.from_epsg(3857)  # The warper needs one, even between two grids that have none.


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    dtype: str
    colours: tuple[str, ...]  # each band's colour interpretation
    descriptions: tuple[str | None, ...]
    crs: CRS | None = None
    transform: Affine = PIXEL_TRANSFORM
    nodata: float | None = None
    scaling: tuple[tuple[float, float], ...] = ()  # each band's scale and offset, if any is declared
    tags: Mapping[str, str] = field(default_factory=dict)
    palette: tuple[tuple[int, ...], ...] | None = None
    bits: int | None = None  # where fewer than the type holds
    has_mask: bool = False
    has_overviews: bool = False
    block_height: int = 1


class Raster(ABC):
    def __init__(self, name: str, header: Header) -> None:
        self.name = name  # safe to print and to store
        self.header = header
        self.grid = Grid.covering(header.crs, header.transform, header.width, header.height)

    @abstractmethod
    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        """Stored values of a window inside the raster, decimated to `shape`. Bands count from 1; 0 is the mask."""

    @abstractmethod
    def fingerprint(self) -> str: ...

    def read(self, bands: Sequence[int], grid: Grid, *, classes: bool = False, alpha: bool = True) -> np.ndarray:
        """[bands, height, width] on `grid`. With `classes`, values are never blended and zero is a value."""
        out = np.full((len(bands), grid.height, grid.width), np.nan, np.float32)
        if corner := self._corner_of(grid):
            col, row = corner
            left, top = max(col, 0), max(row, 0)
            right, bottom = min(col + grid.width, self.header.width), min(row + grid.height, self.header.height)
            if left < right and top < bottom:
                window = Window(left, top, right - left, bottom - top)
                values = self._masked(bands, window, (window.height, window.width), classes, alpha)
                out[:, top - row : bottom - row, left - col : right - col] = values
        else:
            self._warp_into(out, bands, grid, classes, alpha)
        return out

    def sample(self, band: int, area: Grid) -> np.ndarray:
        """Valid values from all over `area`, at a cost that does not grow with it."""
        return _finite(np.concatenate([self.read([band], part).ravel() for part in self._sample_grids(area)]))

    @functools.cached_property
    def alpha_band(self) -> int | None:
        """The transparency band, if there is a true one. Many NAIP files tag their near infrared as alpha."""
        if "alpha" not in self.header.colours:
            return None
        band = self.header.colours.index("alpha") + 1
        parts = [self.read([band], part, classes=True, alpha=False).ravel() for part in self._sample_grids(self.grid)]
        values = _finite(np.concatenate(parts))
        shown = values[values > 0]
        # Transparency is mostly all or nothing. Infrared light is mostly in between.
        return band if shown.size and np.mean(shown == shown.max()) > 0.5 and shown.max() >= 255 else None

    def _sample_grids(self, area: Grid) -> list[Grid]:
        own = self.grid.cropped_to(area.footprint_on(self.grid).bounds) if self.grid.crs else self.grid
        if self.header.has_overviews or max(own.width, own.height) <= 4 * SAMPLE_SIDE:
            return [own.shrunk_to(SAMPLE_SIDE)]
        # Without overviews, a decimated read would decode the whole file.
        side = SAMPLE_SIDE // SAMPLE_WINDOWS
        cols, rows = ((np.arange(SAMPLE_WINDOWS) + 0.5) * size // SAMPLE_WINDOWS for size in (own.width, own.height))
        return [own.window(int(col), int(row), side, side) for row in rows for col in cols]

    def _corner_of(self, grid: Grid) -> tuple[int, int] | None:
        """The column and row where `grid` starts, if its pixels are the stored ones."""
        t = ~self.header.transform @ grid.transform
        wanted = (1, 0, round(t.c), 0, 1, round(t.f))
        aligned = all(abs(got - want) < 1e-6 for got, want in zip(t, wanted, strict=False))
        return (wanted[2], wanted[5]) if aligned and grid.crs == self.header.crs else None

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
        if header.has_mask or (alpha and self.alpha_band):
            mask_band = 0 if header.has_mask else self.alpha_band or 0
            np.copyto(values, np.nan, where=self._stored([mask_band], window, shape) == 0)
        return values

    def _warp_into(self, out: np.ndarray, bands: Sequence[int], grid: Grid, classes: bool, alpha: bool) -> None:
        """Mask first, then resample, so that no fill value bleeds into its neighbours."""
        header = self.header
        points = np.array(grid.footprint_on(self.grid).exterior.coords)
        cols, rows = ~header.transform @ tuple(points[np.isfinite(points).all(1)].T)
        if not cols.size:
            return
        stored_per_wanted = math.sqrt(np.ptp(cols) * np.ptp(rows) / (grid.width * grid.height))
        margin = 2 * max(1, math.ceil(stored_per_wanted))
        left, right = np.clip([math.floor(cols.min()) - margin, math.ceil(cols.max()) + margin], 0, header.width)
        top, bottom = np.clip([math.floor(rows.min()) - margin, math.ceil(rows.max()) + margin], 0, header.height)
        if left == right or top == bottom:
            return
        window = Window(int(left), int(top), int(right - left), int(bottom - top))
        step = max(1, stored_per_wanted / 2)
        shape = (math.ceil(window.height / step), math.ceil(window.width / step))
        to_stored = Affine.translation(left, top) @ Affine.scale(window.width / shape[1], window.height / shape[0])
        rasterio.warp.reproject(
            self._masked(bands, window, shape, classes, alpha),
            out,
            src_crs=header.crs or _PIXEL_CRS,
            src_transform=header.transform @ to_stored,
            dst_crs=grid.crs or _PIXEL_CRS,
            dst_transform=grid.transform,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=Resampling.nearest if classes else Resampling.bilinear,
        )


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]
