"""Rasters that are in memory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from odc.geo.geobox import GeoBox
from PIL import Image, ImageOps
from rasterio.windows import Window

from d3_runtime import ImageError, content_digest
from eojev.core.digests import short_digest
from eojev.imagery.band_names import TRUE_COLOUR
from eojev.imagery.grids import PIXEL_TRANSFORM
from eojev.imagery.raster import MASK_BAND, Header, Raster

MOST_USUAL_BANDS = 16
PHOTO_CHANNELS = (1, 3, 4)


class ArrayRaster(Raster):
    def __init__(
        self,
        name: str,
        values: np.ndarray,
        *,
        grid: GeoBox | None = None,
        nodata: float | None = None,
        colours: tuple[str, ...] | None = None,
        valid: np.ndarray | None = None,
        decoded_from: Path | None = None,
    ) -> None:
        """`values` are [bands, height, width], and `valid` masks them all. With no `grid`, they are nowhere."""
        count, height, width = values.shape
        is_photo = count == 3 and values.dtype == np.uint8
        usual_colours = TRUE_COLOUR if is_photo else ("undefined",) * count
        header = Header(
            grid=grid or GeoBox((height, width), PIXEL_TRANSFORM, None),
            dtype=values.dtype.name,
            colours=colours or usual_colours,
            descriptions=(None,) * count,
            nodata=nodata,
            has_mask=valid is not None,
        )
        super().__init__(name, header)
        self._values = values
        self._valid = valid
        self._decoded_from = decoded_from

    @classmethod
    def of(cls, array: ArrayLike) -> "ArrayRaster":
        """From an array or a tensor, with its bands first or last."""
        is_masked = None
        if isinstance(array, np.ma.MaskedArray):
            is_masked = np.ma.getmaskarray(array)
            array = np.where(is_masked, 0 if array.dtype.kind == "u" else np.nan, array)
        values = np.asarray(array.cpu() if hasattr(array, "cpu") else array)
        if values.ndim not in (2, 3) or values.dtype.kind not in "uif" or not values.size:
            raise ImageError(f"an image array holds numbers on 2 or 3 axes, not {values.dtype} {values.shape}")
        axes = (2, 0, 1) if values.ndim == 2 or _has_bands_last(values) else (0, 1, 2)
        values = np.atleast_3d(values).transpose(axes)
        if is_masked is None or not is_masked.any():
            return cls("array", values)
        # Masking by value takes a dark colour, which is 0 in one channel only, for a gap.
        is_masked = np.atleast_3d(is_masked).transpose(axes)
        return cls("array", values, valid=~np.logical_and.reduce(is_masked))

    @classmethod
    def of_image(cls, image: Image.Image) -> "ArrayRaster":
        """Upright, and in colours unless it holds 16-bit or float values."""
        try:
            upright = ImageOps.exif_transpose(image)
        except (OSError, ValueError) as error:  # Pillow reads a file only now.
            raise ImageError(f"cannot read the image: {error}") from None
        if upright.mode.startswith(("I", "F")):
            return cls("image", np.asarray(upright)[None])
        mode, colours = ("RGBA", (*TRUE_COLOUR, "alpha")) if upright.mode in ("RGBA", "LA") else ("RGB", TRUE_COLOUR)
        return cls("image", np.asarray(upright.convert(mode)).transpose(2, 0, 1), colours=colours)

    @property
    def photo(self) -> np.ndarray | None:
        """[height, width, 3], if it is three 8-bit bands with no mask and no value for no data."""
        header = self.header
        is_photo = header.dtype == "uint8" and header.band_count == 3 and header.nodata is None and not header.has_mask
        return self._values.transpose(1, 2, 0) if is_photo else None

    def files(self) -> list[str]:
        return [str(self._decoded_from)] if self._decoded_from else []

    def _content_digest(self) -> str:
        if self._decoded_from:
            return content_digest(self._decoded_from)
        # Band by band, so that a large array is not copied whole.
        bands = [short_digest(band.tobytes()) for band in self._values]
        return short_digest(f"{self._values.shape} {self._values.dtype} {bands}")

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        if self._valid is not None and list(bands) == [MASK_BAND]:
            return _decimated(self._valid[None], window, shape)
        return _decimated(self._values, window, shape)[[band - 1 for band in bands]]


def _decimated(values: np.ndarray, window: Window, shape: tuple[int, int]) -> np.ndarray:
    row_slice, col_slice = window.toslices()
    values = values[:, row_slice, col_slice]
    if values.shape[1:] == shape:
        return values
    rows = nearest(values.shape[1], shape[0])
    cols = nearest(values.shape[2], shape[1])
    return values[:, rows[:, None], cols]


def _has_bands_last(values: np.ndarray) -> bool:
    first, middle, last = values.shape
    # Each is what speaks for the first axis, and what for the last. The strongest that tells them apart decides.
    signs = [
        (values.dtype == np.uint8 and first in PHOTO_CHANNELS, values.dtype == np.uint8 and last in PHOTO_CHANNELS),
        (first <= MOST_USUAL_BANDS, last <= MOST_USUAL_BANDS),
        (middle == last, middle == first),
        (first <= max(PHOTO_CHANNELS), last <= max(PHOTO_CHANNELS)),
    ]
    for bands_first, bands_last in signs:
        if bands_first != bands_last:
            return bands_last
    if last in PHOTO_CHANNELS:
        return True
    raise ImageError(
        f"an array of shape {values.shape} could have its bands on the first axis or on the last; "
        "give a larger or a square window, or an xarray DataArray with the axes y and x"
    )


def nearest(stored: int, wanted: int) -> np.ndarray:
    """For each of `wanted` pixels along an axis, the stored one under its centre."""
    return ((np.arange(wanted) + 0.5) * stored / wanted).astype(int)
