"""Where rasters are kept: files and URLs, read by GDAL, and arrays in memory."""

import contextlib
import hashlib
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from d3_runtime import ImageError, check_image_size, content_digest, fetch_bytes, read_image, without_secrets
from eojev.imagery.grid import PIXEL_TRANSFORM
from eojev.imagery.raster import Header, Raster

PICTURE_DRIVERS = ["PNG", "JPEG", "WEBP", "BMP", "GIF"]
DRIVERS = ["GTiff", "JP2OpenJPEG", *PICTURE_DRIVERS]
# These can refer to other files, so they are opened only from a path of the user's own.
LOCAL_DRIVERS = [*DRIVERS, "VRT", "HFA"]
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"}
RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".vrt", ".img"}
LARGEST_DECODED_WHOLE = 50_000_000

GDAL_SETTINGS: dict[str, Any] = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # Otherwise a truncated PNG reads as noise,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # and a truncated JPEG as grey.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Listing a folder of a million chips for each one is quadratic.
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    "GDAL_HTTP_TIMEOUT": 60,
    "GDAL_CACHEMAX": 96 * 2**20,  # The default is 5% of the machine, and a run reads each block about once.
}
REMOTE_SETTINGS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}

# Images without a place are ordinary input here. A filter per call would not be safe across reader threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def is_remote(location: str) -> bool:
    return "://" in location or location.startswith("/vsi")


def suffix_of(location: str) -> str:
    return Path(without_secrets(location)).suffix.lower()


def open_raster(source: Any) -> Raster:
    """From a path, a URL, the bytes of a file, or an array with its bands first or last."""
    if isinstance(source, bytes):
        return _from_bytes(source, "the image")
    if not isinstance(source, str | os.PathLike):
        return ArrayRaster.of(source)
    location = os.fspath(source)
    if location.startswith(("http://", "https://")) and suffix_of(location) in PICTURE_SUFFIXES:
        return _from_bytes(fetch_bytes(location), without_secrets(location))
    if not is_remote(location):
        location = str(Path(location).expanduser())
        if not Path(location).is_file():
            raise ImageError(f"cannot read {location}: no such file")
    raster = FileRaster(location, without_secrets(location), DRIVERS if is_remote(location) else LOCAL_DRIVERS)
    return _as_picture(raster, location) if raster.is_plain_picture and not is_remote(location) else raster


class FileRaster(Raster):
    def __init__(self, location: str, name: str, drivers: list[str]) -> None:
        self.location, self.name, self._drivers = location, name, drivers
        self._handles = threading.local()  # A GDAL handle serves one thread.
        self.memory: Any = None  # Keeps an in-memory file alive.
        with self._dataset() as dataset:
            # GDAL would open the file that this names, with any driver, as soon as overviews are asked for.
            if drivers is DRIVERS and dataset.tags(ns="OVERVIEWS"):
                raise ImageError(f"{name} refers to another file for its overviews, which only a local file may")
            super().__init__(name, _header(dataset, name))
            self._driver = dataset.driver

    @property
    def is_plain_picture(self) -> bool:
        """Pillow decodes these, as the model's authors do, and knows their EXIF rotation and CMYK."""
        header = self.header
        simple = header.dtype == "uint8" and header.crs is None and "alpha" not in header.colours
        return simple and self._driver in PICTURE_DRIVERS and header.width * header.height <= LARGEST_DECODED_WHOLE

    def fingerprint(self) -> str:
        if not is_remote(self.location):
            return content_digest(Path(self.location))
        header = self.header
        centre = Window(header.width // 2, header.height // 2, min(64, header.width // 2), min(64, header.height // 2))
        pixels = self._stored([1], centre, (centre.height, centre.width)).tobytes()
        return hashlib.sha256(f"{self.grid.to_json()} {header.dtype}".encode() + pixels).hexdigest()[:16]

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        with self._dataset() as dataset:
            if bands == [0]:
                return dataset.read_masks([1], window=window, out_shape=(1, *shape))
            return dataset.read(list(bands), window=window, out_shape=(len(bands), *shape))

    @contextlib.contextmanager
    def _dataset(self) -> Iterator[Any]:
        settings = GDAL_SETTINGS | (REMOTE_SETTINGS if is_remote(self.location) else {})
        try:
            with rasterio.Env(**{key: value for key, value in settings.items() if key not in os.environ}):
                if not hasattr(self._handles, "dataset"):
                    self._handles.dataset = rasterio.io.DatasetReader(self.location, driver=self._drivers)
                yield self._handles.dataset
        except (RasterioError, CPLE_BaseError) as error:
            vars(self._handles).pop("dataset", None)  # A handle remembers the blocks that failed.
            reason = without_secrets(str(error.__cause__ or error))
            if "not recognized" in reason:
                reason = "it is not a GeoTIFF, JPEG 2000, PNG or JPEG file"
            raise ImageError(f"cannot read {self.name}: {reason}") from None


class ArrayRaster(Raster):
    def __init__(self, name: str, values: np.ndarray, origin: str | None = None, nodata: float | None = None) -> None:
        count, height, width = values.shape
        colours = ("red", "green", "blue") if count == 3 and values.dtype == np.uint8 else ("undefined",) * count
        super().__init__(name, Header(width, height, values.dtype.name, colours, (None,) * count, nodata=nodata))
        self._values, self._origin = values, origin

    @classmethod
    def of(cls, array: Any) -> "ArrayRaster":
        if np.ma.isMaskedArray(array):
            array = np.where(np.ma.getmaskarray(array), 0 if array.dtype.kind == "u" else np.nan, array)
        values = np.asarray(array.cpu() if hasattr(array, "cpu") else array)
        if values.ndim not in (2, 3) or values.dtype.kind not in "uif" or not values.size:
            raise ImageError(f"an image array holds numbers on 2 or 3 axes, not {values.dtype} {values.shape}")
        values = np.atleast_3d(values)
        return cls("the array", values.transpose(2, 0, 1) if values.shape[2] <= values.shape[0] else values)

    def fingerprint(self) -> str:
        if self._origin:
            return content_digest(Path(self._origin))
        return hashlib.sha256(self._values.tobytes()).hexdigest()[:16]

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        values = self._values[(slice(None), *window.toslices())]
        if values.shape[1:] != shape:
            rows, cols = (
                ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(shape, values.shape[1:], strict=True)
            )
            values = values[:, rows[:, None], cols]
        return values[[band - 1 for band in bands]]


def _from_bytes(data: bytes, name: str) -> Raster:
    if not data:
        raise ImageError(f"{name} is empty")
    memory = rasterio.MemoryFile(data)
    raster = FileRaster(memory.name, name, DRIVERS)
    raster.memory = memory
    check_image_size(raster.header.width, raster.header.height, name)
    return _as_picture(raster, data) if raster.is_plain_picture else raster


def _as_picture(raster: FileRaster, source: str | bytes) -> ArrayRaster:
    pixels = np.asarray(read_image(source)).transpose(2, 0, 1)
    return ArrayRaster(raster.name, pixels, source if isinstance(source, str) else None)


def _header(dataset: Any, name: str) -> Header:
    if not dataset.count or "complex" in dataset.dtypes[0]:
        raise ImageError(f"{name} holds no bands of real numbers")
    colours = tuple(colour.name for colour in dataset.colorinterp)
    crs = dataset.crs if dataset.crs and not dataset.transform.is_identity else None
    scaling = tuple(zip(dataset.scales, dataset.offsets, strict=True))
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    return Header(
        width=dataset.width,
        height=dataset.height,
        dtype=dataset.dtypes[0],
        colours=colours,
        descriptions=dataset.descriptions,
        crs=crs,
        transform=dataset.transform if crs else PIXEL_TRANSFORM,
        nodata=dataset.nodata,
        scaling=scaling if set(scaling) != {(1, 0)} else (),
        tags=dataset.tags(),
        palette=tuple(dataset.colormap(1).values()) if colours[0] == "palette" else None,
        bits=int(bits) if bits else None,
        has_mask=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
        has_overviews=bool(dataset.overviews(1)),
        block_height=dataset.block_shapes[0][0],
    )
