"""Rasters in files, behind URLs, and in the bytes of a file. GDAL reads them."""

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from d3_runtime import ImageError, check_image_size, content_digest, fetch_bytes, read_image, without_secrets
from eojev.core.digests import short_digest
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.grid_record import GridRecord
from eojev.imagery.grids import PIXEL_TRANSFORM
from eojev.imagery.locations import PICTURE_SUFFIXES, is_remote, is_web_address, suffix_of
from eojev.imagery.projection import crs_of
from eojev.imagery.raster import MASK_BAND, Header, Raster

PICTURE_DRIVERS = ["PNG", "JPEG", "WEBP", "BMP", "GIF"]
DRIVERS = ["GTiff", "JP2OpenJPEG", *PICTURE_DRIVERS]
# These can refer to other files, so they are opened only from a path of the user's own.
LOCAL_DRIVERS = ["VRT", "HFA"]
LARGEST_DECODED_WHOLE = 50_000_000

GDAL_SETTINGS: dict[str, str | float] = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # Otherwise a truncated PNG reads as noise,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # and a truncated JPEG as grey.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Listing a folder of a million chips for each one is quadratic.
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    "GDAL_HTTP_TIMEOUT": 60,
    "GDAL_CACHEMAX": 96 * 2**20,  # The default is 5% of the machine, and a run reads each block about once.
}
REMOTE_SETTINGS = GDAL_SETTINGS | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}

# Images without a place are ordinary input here. A filter per call would not be safe across reader threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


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
    raster = FileRaster(str(path), without_secrets(str(path)), is_own_file=True)
    if raster.is_plain_picture:
        return ArrayRaster(raster.name, _decoded(path), decoded_from=path)
    return raster


def open_bytes(data: bytes, name: str = "the image") -> Raster:
    if not data:
        raise ImageError(f"{name} is empty")
    memory = rasterio.MemoryFile(data)
    raster = FileRaster(memory.name, name, memory=memory)
    check_image_size(raster.header.grid.width, raster.header.grid.height, name)
    return ArrayRaster(name, _decoded(data)) if raster.is_plain_picture else raster


class FileRaster(Raster):
    def __init__(
        self, location: str, name: str, *, is_own_file: bool = False, memory: rasterio.MemoryFile | None = None
    ) -> None:
        self.name = name
        self._location = location
        self._drivers = DRIVERS + LOCAL_DRIVERS if is_own_file else DRIVERS
        self._memory = memory  # An in-memory file lasts as long as this reference.
        self._handles = threading.local()  # A GDAL handle serves one thread.
        with self._dataset() as dataset:
            # GDAL would open the file that this names, with any driver, as soon as overviews are asked for.
            if not is_own_file and dataset.tags(ns="OVERVIEWS"):
                raise ImageError(f"{name} refers to another file for its overviews, which only a local file may")
            super().__init__(name, _header(dataset, name))
            self._driver = dataset.driver

    @property
    def is_plain_picture(self) -> bool:
        """Pillow decodes these, as the model's authors do, and knows their EXIF rotation and CMYK."""
        header, grid = self.header, self.header.grid
        is_simple = header.dtype == "uint8" and grid.crs is None and "alpha" not in header.colours
        return is_simple and self._driver in PICTURE_DRIVERS and grid.width * grid.height <= LARGEST_DECODED_WHOLE

    def _content_digest(self) -> str:
        if not is_remote(self._location):
            return content_digest(Path(self._location))
        col, row = self.header.grid.width // 2, self.header.grid.height // 2
        centre = Window(col, row, min(64, col), min(64, row))
        pixels = self._stored([1], centre, (centre.height, centre.width))
        place = GridRecord.of(self.grid).model_dump(mode="json")
        return short_digest(f"{place} {self.header.dtype}".encode() + pixels.tobytes())

    def _stored(self, bands: Sequence[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        with self._dataset() as dataset:
            if bands == [MASK_BAND]:
                return dataset.read_masks([1], window=window, out_shape=(1, *shape))
            return dataset.read(list(bands), window=window, out_shape=(len(bands), *shape))

    @contextlib.contextmanager
    def _dataset(self) -> Iterator[DatasetReader]:
        settings = REMOTE_SETTINGS if is_remote(self._location) else GDAL_SETTINGS
        not_set_by_the_user = {key: value for key, value in settings.items() if key not in os.environ}
        try:
            with rasterio.Env(**not_set_by_the_user):
                if not hasattr(self._handles, "dataset"):
                    self._handles.dataset = DatasetReader(self._location, driver=self._drivers)
                yield self._handles.dataset
        except (RasterioError, CPLE_BaseError) as error:
            vars(self._handles).pop("dataset", None)  # A handle remembers the blocks that failed.
            reason = without_secrets(str(error.__cause__ or error))
            if "not recognized" in reason:
                reason = "it is not a GeoTIFF, JPEG 2000, PNG or JPEG file"
            raise ImageError(f"cannot read {self.name}: {reason}") from None


def _decoded(picture: Path | bytes) -> np.ndarray:
    return np.asarray(read_image(picture)).transpose(2, 0, 1)


def _header(dataset: DatasetReader, name: str) -> Header:
    if not dataset.count or "complex" in dataset.dtypes[0]:
        raise ImageError(f"{name} holds no bands of real numbers")
    if dataset.crs and not dataset.transform.is_identity:
        grid = GeoBox(dataset.shape, dataset.transform, crs_of(dataset.crs))
    else:
        grid = GeoBox(dataset.shape, PIXEL_TRANSFORM, None)
    colours = tuple(colour.name for colour in dataset.colorinterp)
    scaling = tuple(zip(dataset.scales, dataset.offsets, strict=True))
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    return Header(
        grid=grid,
        dtype=dataset.dtypes[0],
        colours=colours,
        descriptions=dataset.descriptions,
        nodata=dataset.nodata,
        scaling=scaling if set(scaling) != {(1, 0)} else (),
        tags=dataset.tags(),
        palette=tuple(dataset.colormap(1).values()) if colours[0] == "palette" else None,
        bits=int(bits) if bits else None,
        has_mask=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
        has_overviews=bool(dataset.overviews(1)),
        block_height=dataset.block_shapes[0][0],
    )
