"""Uploaded images. A small file can unpack to gigabytes, so each is weighed by its header before it is decoded."""

import contextlib
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import Interleaving
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from d3_runtime import MOST_REQUEST_PIXELS, ImageError, stop_if_unwanted
from eojev.imagery.files import DRIVERS, GIF_START, PICTURE_DRIVERS, FileRaster

NAME = "the image"
MOST_BANDS = 1024
MOST_BLOCK_BYTES = 256 * 2**20
MOST_STORED_BYTES = 2**30
# A file with more than this for each pixel counts as so many more pixels.
STORED_BYTES_PER_PIXEL = 8

TOO_MANY_PIXELS = f"the images of one request may have {MOST_REQUEST_PIXELS:,} pixels in all"


class Size(NamedTuple):
    pixels: int
    stored_bytes: int = 0  # of all bands once they are unpacked, in whole tiles or strips
    block_bytes: int = 0  # of one tile or strip, which GDAL unpacks whole to read any part of it


def weigh_uploads(files: Sequence[bytes]) -> int:
    """How many pixels of plain pictures take as much memory as these files. Refuses too much for one request."""
    sizes = []
    for data in files:
        stop_if_unwanted()
        sizes.append(_picture_size(data) or _raster_size(data))
    pixels = sum(size.pixels for size in sizes)
    stored_bytes = sum(size.stored_bytes for size in sizes)
    if pixels > MOST_REQUEST_PIXELS:
        raise ImageError(TOO_MANY_PIXELS)
    if stored_bytes > MOST_STORED_BYTES:
        raise ImageError(f"the bands of one request may unpack to {MOST_STORED_BYTES >> 20:,} MiB; send fewer bands")
    if sum(size.block_bytes for size in sizes) > MOST_BLOCK_BYTES:
        raise ImageError(
            f"one tile or strip of each image may unpack to {MOST_BLOCK_BYTES >> 20} MiB in all; use smaller tiles"
        )
    return max(pixels, stored_bytes // STORED_BYTES_PER_PIXEL)


def _picture_size(data: bytes) -> Size | None:
    """Pillow reads a header many times faster than GDAL."""
    try:
        with Image.open(io.BytesIO(data), formats=PICTURE_DRIVERS) as image:
            return Size(image.width * image.height)
    except Image.DecompressionBombError:
        raise ImageError(TOO_MANY_PIXELS) from None
    except (OSError, ValueError):
        if data.startswith(GIF_START):
            raise ImageError(f"cannot read {NAME}: it is a damaged GIF") from None
        return None


def _raster_size(data: bytes) -> Size:
    if not data:
        raise ImageError(f"{NAME} is empty")
    with rasterio.MemoryFile(data) as memory:
        size = Size(0)
        # If the file cannot be opened, FileRaster says why.
        with contextlib.suppress(RasterioError), rasterio.Env(), DatasetReader(memory.name, driver=DRIVERS) as dataset:
            size = _stored_size(dataset)
        # A rotated raster is larger once it is north-up.
        north_up = FileRaster(memory.name, NAME, memory=memory).grid
    return size._replace(pixels=max(size.pixels, north_up.width * north_up.height))


def _stored_size(dataset: DatasetReader) -> Size:
    if dataset.count > MOST_BANDS:
        raise ImageError(f"{NAME} has {dataset.count:,} bands, and may have {MOST_BANDS:,}")
    if not dataset.count or "complex" in dataset.dtypes[0]:
        raise ImageError(f"{NAME} holds no bands of real numbers")
    block_height, block_width = dataset.block_shapes[0]
    blocks = math.ceil(dataset.height / block_height) * math.ceil(dataset.width / block_width)
    bytes_of_one_band = block_height * block_width * np.dtype(dataset.dtypes[0]).itemsize
    bands_in_a_block = 1 if dataset.interleaving == Interleaving.band else dataset.count
    return Size(
        pixels=dataset.width * dataset.height,
        stored_bytes=blocks * dataset.count * bytes_of_one_band,
        block_bytes=bands_in_a_block * bytes_of_one_band,
    )
