"""One file or array. Whatever its storage, it reads as float32 on a north-up grid, with NaN where there is no data."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from eojev.imagery import grids
from eojev.imagery.fill import BLACK, WHITES, Fill, FillRule, Read, find_fills
from eojev.imagery.fill_regions import FillRegions

# Never measurements, and often left undeclared.
LOW_FILL_FROM, HIGH_FILL_FROM = -9999, 1e30
SAMPLE_SIDE = 512
SAMPLE_WINDOWS = 8  # along each axis
MASK_BAND = 0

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
    variable: str | None = None  # of a NetCDF file
    palette: Palette | None = None
    bits: int | None = None  # where fewer than the type holds
    has_mask: bool = False
    has_overviews: bool = False
    is_lossy: bool = False
    block_shape: tuple[int, int] = (1, 1)

    @property
    def band_count(self) -> int:
        return len(self.colours)

    @property
    def holds_integers(self) -> bool:
        return "int" in self.dtype

    def scale_and_offset(self, band: int) -> tuple[float, float]:
        return self.scaling[band - 1] if self.scaling else (1.0, 0.0)


@dataclass(frozen=True)
class Masking:
    """What counts as no data, beyond what the raster declares."""

    fill: FillRule = FillRule.ANYWHERE
    alpha: bool = True


MEASUREMENTS = Masking()
CLASSES = Masking(FillRule.NONE)  # They are never blended either.


class Raster(ABC):
    """Anything that has a grid and gives windows of it. Bands count from 1."""

    def __init__(self, name: str, header: Header) -> None:
        self.name = name  # safe to print and to store
        self.header = header
        self.grid = grids.north_up(header.grid)
        self.key = object()  # for caches, which must not keep the raster alive
        self._fills: dict[tuple[int, ...], list[Fill]] = {}

    @abstractmethod
    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        """The stored values of a window inside the raster, decimated to `shape`."""

    @abstractmethod
    def _content_digest(self) -> str: ...

    def files(self) -> list[str]:
        """The paths and URLs that its pixels come from."""
        return []

    @functools.cached_property
    def fingerprint(self) -> str:
        return self._content_digest()

    def read(self, bands: Sequence[int], grid: GeoBox, masking: Masking = MEASUREMENTS) -> np.ndarray:
        """[bands, height, width] on `grid`."""
        shape = (len(bands), *grid.shape.yx)
        corner = self._corner_of(grid)
        if corner is None:
            out = np.full(shape, np.nan, np.float32)
            self._warp_into(out, bands, grid, masking)
            return out
        col, row = corner
        left, right = max(col, 0), min(col + grid.width, self.header.grid.width)
        top, bottom = max(row, 0), min(row + grid.height, self.header.grid.height)
        if left >= right or top >= bottom:
            return np.full(shape, np.nan, np.float32)
        window = Window(left, top, right - left, bottom - top)
        values = self._masked(bands, window, (window.height, window.width), masking)
        if values.shape == shape:
            return values
        out = np.full(shape, np.nan, np.float32)
        out[:, top - row : bottom - row, left - col : right - col] = values
        return out

    def is_stored_on(self, grid: GeoBox) -> bool:
        """Whether that has the stored pixels. A pixel then reads the same in any window."""
        return self._corner_of(grid) is not None

    def sample_windows(self, band: int, area: GeoBox | None, masking: Masking = MEASUREMENTS) -> list[np.ndarray]:
        """From all over `area`, or the whole raster, at a cost that does not grow with it."""
        return [self.read([band], part, masking)[0] for part in self._sample_grids(area or self.grid)]

    @functools.cached_property
    def alpha_band(self) -> int | None:
        """The transparency band, if there is a true one. Many NAIP files tag their near infrared as alpha."""
        if "alpha" not in self.header.colours:
            return None
        band = self.header.colours.index("alpha") + 1
        values = finite_values(self.sample_windows(band, None, Masking(FillRule.NONE, alpha=False)))
        shown = values[values > 0]
        if not shown.size:  # An empty tile of a mosaic. A plain picture may simply not use its alpha.
            return band if self.grid.crs else None
        if not (shown.max() == 1 or shown.max() >= 255):
            return None
        # Transparency is mostly all or nothing. Infrared light is mostly in between.
        return band if np.mean(shown == shown.max()) > 0.5 else None

    def fills(self, bands: Sequence[int]) -> list[Fill]:
        """The undeclared ones that these bands show at the raster's border."""
        key = tuple(bands)
        if key not in self._fills:
            header = self.header
            found = find_fills(self._reader(bands), header.grid.shape.yx, header.is_lossy, self._whites)
            self._fills[key] = [fill for fill in found if self._adds_to_nodata(fill)]
        return self._fills[key]

    @property
    def _whites(self) -> tuple[int, ...]:
        return WHITES if self.header.holds_integers else (1, *WHITES)

    def _adds_to_nodata(self, fill: Fill) -> bool:
        if self.header.nodata is None:
            return True
        if fill.value == self.header.nodata:
            return fill.tolerance > 0
        return fill.value != 0 or self.header.dtype == "uint8"  # Beside another declared value, zero is a measurement.

    def _sample_grids(self, area: GeoBox) -> list[GeoBox]:
        own = self.grid
        if own.crs and area is not own:
            part = grids.cropped_to(own, grids.outline_on(area, own).bounds)
            own = part if min(part.shape) > 1 else own  # The area may lie on another scene of the run.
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

    def _reader(self, bands: Sequence[int]) -> Read:
        return lambda window: self._stored(bands, window, (window.height, window.width))

    def _masked(self, bands: Sequence[int], window: Window, shape: tuple[int, int], masking: Masking) -> np.ndarray:
        header = self.header
        stored = self._stored(bands, window, shape)
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32)
        if header.nodata is not None:
            missing = stored == header.nodata
            # In a photo, 0 in one channel is a dark colour.
            np.copyto(values, np.nan, where=missing.all(0) if header.dtype == "uint8" else missing)
        for fill in self._possible_fills(bands, stored, masking.fill):
            is_fill = fill.matches(stored)
            if not is_fill.any():
                continue
            if masking.fill is not FillRule.ANYWHERE:
                is_deep = header.dtype != "uint8"
                regions = FillRegions((self.key, *bands), self._reader(bands), header.grid.shape.yx, fill, is_deep)
                is_fill = regions.within(window, is_fill)
            np.copyto(values, np.nan, where=is_fill)
        if stored.dtype.kind != "u":
            values[(values <= LOW_FILL_FROM) | (values >= HIGH_FILL_FROM)] = np.nan
        if header.has_mask:
            np.copyto(values, np.nan, where=self._stored([MASK_BAND], window, shape) == 0)
        elif masking.alpha and self.alpha_band:
            np.copyto(values, np.nan, where=self._stored([self.alpha_band], window, shape) == 0)
        return values

    def _possible_fills(self, bands: Sequence[int], stored: np.ndarray, rule: FillRule) -> list[Fill]:
        """Exact black always may be. The border is looked at only once a window has need of it."""
        if rule is FillRule.NONE:
            return []
        header = self.header
        fills = {0: BLACK} if header.nodata is None else {}
        if rule is FillRule.BLACK_BORDER:
            return list(fills.values())
        may_have_another = header.is_lossy or (header.dtype == "uint8" and header.nodata)
        if may_have_another or tuple(bands) in self._fills or any((stored[0] == white).any() for white in self._whites):
            fills |= {fill.value: fill for fill in self.fills(bands)}
        return list(fills.values())

    def _warp_into(self, out: np.ndarray, bands: Sequence[int], grid: GeoBox, masking: Masking) -> None:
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
        values = self._masked(bands, window, (height, width), masking)
        own_grid = GeoBox((height, width), stored.transform @ to_stored, stored.crs)
        out[:] = grids.resampled(values, own_grid, grid, blend=masking.fill is not FillRule.NONE)


def _span(positions: np.ndarray, margin: int, size: int) -> tuple[int, int]:
    start, stop = np.clip([math.floor(positions.min()) - margin, math.ceil(positions.max()) + margin], 0, size)
    return int(start), int(stop)


def finite_values(parts: Sequence[np.ndarray]) -> np.ndarray:
    values = np.concatenate([part.ravel() for part in parts])
    return values[np.isfinite(values)]
