"""Rasters in files, behind URLs, and in the bytes of a file. GDAL reads them."""

import contextlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from d3_runtime import (
    ImageError,
    check_image_size,
    content_digest,
    fetch_bytes,
    keep_secrets_out_of,
    read_image,
    without_secrets,
)
from eojev.core.archives import Archive
from eojev.core.digests import short_digest
from eojev.core.text import decode_text
from eojev.imagery import decimation, strips
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.grid_record import GridRecord
from eojev.imagery.handles import Handles
from eojev.imagery.headers import header_of, rectified
from eojev.imagery.locations import PICTURE_SUFFIXES, is_remote, is_web_address, side_files, suffix_of
from eojev.imagery.raster import MASK_BAND, Header, Raster

PICTURE_DRIVERS = ["PNG", "JPEG", "WEBP", "BMP", "GIF"]
DRIVERS = ["GTiff", "JP2OpenJPEG", *PICTURE_DRIVERS]
# These can refer to other files, so they are opened only from a path of the user's own.
LOCAL_DRIVERS = ["VRT", "HFA", "netCDF"]
GIF_START = b"GIF8"
LARGEST_DECODED_WHOLE = 50_000_000
# A GIS writes these when it merely shows a raster.
DERIVED_ENDINGS = (".aux.xml", ".ovr", ".aux")

GDAL_SETTINGS: dict[str, str | float] = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # Otherwise a truncated PNG reads as noise,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # and a truncated JPEG as grey.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Listing a folder of a million chips for each one is quadratic.
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    "GDAL_HTTP_TIMEOUT": 60,
    "GDAL_CACHEMAX": 96 * 2**20,  # The default is 5% of the machine, and a run reads each block about once.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # It would leave a file beside a .tar.gz.
}
REMOTE_SETTINGS = GDAL_SETTINGS | {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",  # Otherwise a notebook goes on seeing a file that has been replaced.
}

# Images without a place are ordinary input here. A filter per call would not be safe across reader threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
keep_secrets_out_of("rasterio._env", "rasterio._err")

# Ctrl-C reaches the main thread only while it is not inside GDAL, so these wait for a server in its place.
_WAITERS = ThreadPoolExecutor(thread_name_prefix="eojev-remote")

T = TypeVar("T")


def open_location(location: str) -> Raster:
    """From a path or a URL."""
    name = without_secrets(location)
    if is_web_address(location) and suffix_of(location) in PICTURE_SUFFIXES:
        return open_bytes(fetch_bytes(location), name)
    if is_remote(location):
        return FileRaster(location, name)
    path = Path(location).expanduser()
    if not path.is_file():
        raise ImageError(f"cannot read {path}: no such file")
    raster = FileRaster(str(path), without_secrets(str(path)), own_file=path)
    if raster.is_plain_picture:
        return ArrayRaster(raster.name, _decoded(path), decoded_from=path)
    return raster


def open_bytes(data: bytes, name: str = "the image") -> Raster:
    if not data:
        raise ImageError(f"{name} is empty")
    if data.startswith(GIF_START):  # GDAL decodes every frame just to open one.
        return ArrayRaster(name, _decoded(data))
    memory = rasterio.MemoryFile(data)
    raster = FileRaster(memory.name, name, memory=memory)
    check_image_size(raster.header.grid.width, raster.header.grid.height, name)
    return ArrayRaster(name, _decoded(data)) if raster.is_plain_picture else raster


def variables_in(netcdf: Path) -> list[str]:
    """Their locations, as GDAL names them."""
    with _gdal(GDAL_SETTINGS, str(netcdf)), DatasetReader(str(netcdf), driver=["netCDF"]) as dataset:
        listed = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        return listed or [str(netcdf)]


class FileRaster(Raster):
    def __init__(
        self,
        location: str,
        name: str,
        *,
        own_file: Path | None = None,
        archive: Archive | None = None,
        memory: rasterio.MemoryFile | None = None,
    ) -> None:
        """`location` is in the user's `own_file`, in an `archive`, in `memory`, or else on a server."""
        self.name = name
        self._location = location
        self._own_file = own_file
        self._archive = archive
        self._memory = memory  # An in-memory file lasts as long as this reference.
        self._is_on_a_server = not (own_file or archive) and memory is None
        self._handles = Handles()
        super().__init__(name, self._with_dataset(self._read_header))

    @property
    def is_plain_picture(self) -> bool:
        """Pillow decodes these, as the model's authors do, and knows their EXIF rotation and CMYK."""
        header, grid = self.header, self.header.grid
        is_simple = header.dtype == "uint8" and grid.crs is None and "alpha" not in header.colours
        return is_simple and self._driver in PICTURE_DRIVERS and grid.width * grid.height <= LARGEST_DECODED_WHOLE

    def files(self) -> list[str]:
        if self._archive:
            return [str(self._archive.path)]
        if self._own_file is None:
            return [self._location] if self._is_on_a_server else []
        if self._driver != "VRT":
            return [str(file) for file in (self._own_file, *side_files(self._own_file))]
        found = [str(self._own_file)]
        for location in self._with_dataset(lambda dataset: dataset.files)[1:]:
            if suffix_of(location) == ".vrt" and Path(location).is_file():
                found += open_location(location).files()
            elif not location.endswith(DERIVED_ENDINGS):
                found.append(location)
        return found

    def _content_digest(self) -> str:
        if self._own_file:
            return content_digest(self._own_file)
        col, row = self.header.grid.width // 2, self.header.grid.height // 2
        centre = Window(col, row, min(64, col), min(64, row))
        pixels = self._stored([1], centre, (centre.height, centre.width))
        place = GridRecord.of(self.grid).model_dump(mode="json")
        return short_digest(f"{place} {self.header.dtype}".encode() + pixels.tobytes())

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        is_decimated = shape != (window.height, window.width)
        if is_decimated and decimation.suits(self.header, window):
            return decimation.read_in_pieces(self._read, self.header, bands, window, shape)
        if not is_decimated and strips.suits(self.header, window):
            return strips.read_window(self.key, self._read, self.header, bands, window)
        return self._read(bands, window, shape)

    def _read(self, bands: Sequence[int], window: Window, shape: tuple[int, int] | None = None) -> np.ndarray:
        out_shape = (len(bands), *(shape or (window.height, window.width)))
        if list(bands) == [MASK_BAND]:
            return self._with_dataset(lambda dataset: dataset.read_masks([1], window=window, out_shape=out_shape))
        return self._with_dataset(lambda dataset: dataset.read(list(bands), window=window, out_shape=out_shape))

    def _read_header(self, dataset: DatasetReader) -> Header:
        self._driver = dataset.driver
        needs_a_prj = not dataset.crs and not dataset.transform.is_identity
        return header_of(dataset, self.name, self._prj() if needs_a_prj else None)

    def _prj(self) -> str | None:
        if self._own_file:
            beside = [self._own_file.with_suffix(suffix) for suffix in (".prj", ".PRJ")]
            return next((decode_text(file.read_bytes(), str(file)) for file in beside if file.is_file()), None)
        if self._archive:
            wanted = f"{PurePosixPath(self._location).stem}.prj".lower()
            for member in self._archive.members:
                if member.name.lower() == wanted:
                    return decode_text(self._archive.read(member), member.name)
        return None

    def _with_dataset(self, use: Callable[[DatasetReader], T]) -> T:
        # A VRT's own sources may be on a server.
        may_stall = self._is_on_a_server or self._location.lower().endswith(".vrt")
        if may_stall and threading.current_thread() is threading.main_thread():
            return _WAITERS.submit(self._with_dataset, use).result()
        settings = REMOTE_SETTINGS if self._is_on_a_server or self._memory is not None else GDAL_SETTINGS
        with _gdal(settings, self.name), self._handles.borrowed(self._open) as dataset:
            return use(dataset)

    def _open(self) -> DatasetReader:
        dataset = DatasetReader(self._location, driver=DRIVERS + LOCAL_DRIVERS if self._own_file else DRIVERS)
        # GDAL would open the file that this names, with any driver, as soon as overviews are asked for.
        if not self._own_file and dataset.tags(ns="OVERVIEWS"):
            raise ImageError(f"{self.name} refers to another file for its overviews, which only a local file may")
        return rectified(dataset)


def gdal_defaults(settings: dict[str, str | float]) -> rasterio.Env:
    """Those of `settings` that the user has not set."""
    return rasterio.Env(**{key: value for key, value in settings.items() if key not in os.environ})


@contextlib.contextmanager
def _gdal(settings: dict[str, str | float], name: str) -> Iterator[None]:
    try:
        with gdal_defaults(settings):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        reason = str(error.__cause__ or error)
        if "not recognized" in reason:
            reason = "it is not a GeoTIFF, JPEG 2000, NetCDF, PNG or JPEG file"
        raise ImageError(f"cannot read {name}: {reason}") from None


def _decoded(picture: Path | bytes) -> np.ndarray:
    return np.asarray(read_image(picture)).transpose(2, 0, 1)
