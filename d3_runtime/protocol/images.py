"""Ordinary 8-bit pictures, in every form that a caller may hold one."""

import hashlib
import io
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from d3_runtime.protocol.errors import ImageError, NotEightBitError
from d3_runtime.protocol.fetch import describe_source, fetch_bytes

MAX_PIXELS = 200_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF")

# Reads the images of one request. It gets them together, so that it can render them alike.
ImageReader = Callable[[Sequence[Any]], list[Image.Image]]


@dataclass(frozen=True)
class Picture:
    """A decoded RGB image. Two pictures are equal when their pixels are, so each is encoded only once."""

    digest: bytes  # the SHA-256 of the pixels, and then their shape
    pixels: np.ndarray = field(compare=False, repr=False)  # [height, width, 3] uint8

    @classmethod
    def of(cls, image: Image.Image | np.ndarray) -> "Picture":
        """From an RGB image, or from its pixels."""
        pixels = np.array(image, order="C")
        shape = np.array(pixels.shape, "<u4")
        return cls(hashlib.sha256(pixels.data).digest() + shape.tobytes(), pixels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)


# A model's score for this picture is its taste for an option's words, whatever the image.
GREY = Picture.of(Image.new("RGB", (1, 1), (128, 128, 128)))


def read_pictures(sources: Sequence[Any], image_reader: ImageReader) -> list[Picture]:
    """A source that is a `Picture` already is neither decoded nor hashed again."""
    unread = [source for source in sources if not isinstance(source, Picture)]
    images = iter(image_reader(unread) if unread else ())
    return [source if isinstance(source, Picture) else Picture.of(next(images)) for source in sources]


def read_images(sources: Sequence[Any]) -> list[Image.Image]:
    return [read_image(source) for source in sources]


def read_image(source: Any) -> Image.Image:
    """An upright RGB image from a path, URL, data URL, bytes, PIL image or uint8 array."""
    name = describe_source(source)
    try:
        image = _open(source)
        check_image_size(*image.size, name)
        if _is_deeper_than_8_bits(image):
            raise NotEightBitError(f"{name} has 16-bit or float pixels, which must be rendered to 8-bit RGB first")
        return ImageOps.exif_transpose(image).convert("RGB")
    except ImageError:
        raise
    except Image.UnidentifiedImageError:
        raise ImageError(f"{name} is not an 8-bit image in a known format ({', '.join(FORMATS)})") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def check_image_size(width: int, height: int, name: str) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ImageError(f"{name} is {width} x {height} pixels; one image may have 1 to {MAX_PIXELS:,}")


def _open(source: Any) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif isinstance(source, str | os.PathLike):
        data = fetch_bytes(source)
    elif hasattr(source, "__array__"):
        return _from_array(np.asarray(source.cpu() if hasattr(source, "cpu") else source))
    else:
        raise ImageError(f"an image is a path, URL, bytes, PIL image or array, not {type(source).__name__}")
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(io.BytesIO(data), formats=FORMATS)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8:
        raise NotEightBitError(f"the image array is {array.dtype}, which must be rendered to uint8 RGB first")
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    raise NotEightBitError(f"an image array has 1, 3 or 4 channels, first or last; this one has shape {array.shape}")


def _is_deeper_than_8_bits(image: Image.Image) -> bool:
    # Pillow calls 16-bit colour "RGB" and keeps only the high bytes. The decoder's raw mode gives it away.
    raw_modes = str([tile.args for tile in getattr(image, "tile", ())])
    return image.mode.startswith(("I", "F")) or (image.format != "BMP" and ";16" in raw_modes)
