"""Whole rasters as pictures: `eojev.read`, and the images of `system_one` and `ask`."""

import logging
import math
import os
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pystac
from PIL import Image

from d3_runtime import ImageError, NotEightBitError, check_image_size, fetch_bytes, read_image
from eojev.core.progress import progress
from eojev.imagery.arrays import ArrayRaster
from eojev.imagery.discover import ImageLike, dates_in, is_stac, open_product
from eojev.imagery.grids import pixel_metres
from eojev.imagery.hf_datasets import images_in, is_dataset
from eojev.imagery.locations import RASTER_SUFFIXES, is_web_address, suffix_of
from eojev.imagery.options import BandsLike, RangeLike, RenderOptions
from eojev.imagery.recipes import report, scenes_of
from eojev.imagery.scene import Scene
from eojev.imagery.stac import items_in

if TYPE_CHECKING:
    import datasets

log = logging.getLogger(__name__)

SeveralImages: TypeAlias = Union[Sequence[ImageLike], pystac.Catalog, pystac.ItemCollection, "datasets.Dataset"]

MOST_PIXELS_SEEN = 1_638_400  # EO-Jev shrinks anything larger.


def read(
    source: ImageLike | SeveralImages,
    *,
    sensor: str | None = None,
    bands: BandsLike | None = None,
    scale: float | None = None,
    offset: float | None = None,
    range: RangeLike | None = None,
) -> Image.Image | list[Image.Image]:
    """Read any raster as a north-up RGB image at its native size, rendered as a run would render it.

    Args:
        source: A file, a URL, a folder with one file for each band, a STAC item, the bytes of a file, an array, or an
            xarray DataArray or Dataset. A list of those, a STAC collection, a Hugging Face data set or several dates
            along a time axis give a list of images, which share any stretch.
        sensor: Such as `"sentinel2-l2a"`, where the metadata does not say.
        bands: The bands to show, by name or by number from 1.
        scale: With `offset`, it makes value = (stored + offset) * scale.
        offset: In stored units, such as -1000 for recent Sentinel-2 products.
        range: The values to show as black and as white.
    """
    options = RenderOptions.parse({"sensor": sensor, "bands": bands, "scale": scale, "offset": offset, "range": range})
    several = _images_among(source)
    images = [source] if several is None else several
    scenes = open_scenes(images, [options] * len(images))
    pictures = [Image.fromarray(whole_picture(scene)) for scene in progress(scenes, "Reading", delay=2)]
    return pictures[0] if several is None else pictures


def _images_among(source: Any) -> list[Any] | None:
    """None for a single image."""
    if is_dataset(source):
        return images_in(source)
    if isinstance(source, list | tuple) and not any(isinstance(each, list | tuple | Real) for each in source):
        return [image for each in source for image in _images_among(each) or [each]]
    dates = dates_in(source)
    return items_in(source) or (dates if dates and len(dates) > 1 else None)


def open_scenes(images: Sequence[Any], options: Sequence[RenderOptions]) -> list[Scene]:
    """Scenes that will be seen together. The user is told how they are rendered."""
    products = [open_product(_downloaded(image)) for image in images]
    scenes = scenes_of(products, options)
    report([(scene.product.name, scene.reported(is_cut=False)) for scene in scenes])
    return scenes


def whole_picture(scene: Scene) -> np.ndarray:
    """RGB [height, width, 3]."""
    _check_size(scene)
    raster = scene.shown[0].raster
    if isinstance(raster, ArrayRaster) and raster.photo is not None and scene.shows_as_it_is(raster):
        return raster.photo  # Its fill is black, and would be shown as black.
    pixels, _ = scene.read(scene.grid)
    return pixels


def whole_picture_and_mask(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    _check_size(scene)
    return scene.read(scene.grid)


def _check_size(scene: Scene) -> None:
    try:
        check_image_size(scene.grid.width, scene.grid.height, scene.product.name)
    except ImageError as error:
        raise ImageError(f"{error}. Map a whole scene in chips with `eojev run --tile`") from None


def warn_if_shrunk(scene: Scene) -> None:
    grid = scene.grid
    shrink = math.sqrt(grid.width * grid.height / MOST_PIXELS_SEEN)
    if shrink <= 1:
        return
    if size := pixel_metres(grid):
        effect = f"from {size[0]:.3g} m to {size[0] * shrink:.3g} m a pixel or coarser"
    else:
        effect = f"{shrink:.1f} times or more"
    log.warning(
        "%s is %d x %d pixels, so the model sees it shrunk %s. To keep the detail, use `eojev run --tile`.",
        scene.product.name,
        grid.width,
        grid.height,
        effect,
    )


def open_files_among(images: Sequence[object]) -> dict[int, Scene]:
    """Those of a request's images that are files, by their places."""
    files = {at: image for at, image in enumerate(images) if isinstance(image, str | os.PathLike | bytes)}
    scenes = open_scenes(list(files.values()), [RenderOptions()] * len(files))
    for scene in scenes:
        warn_if_shrunk(scene)
    return dict(zip(files, scenes, strict=True))


def read_request_images(images: Sequence[ImageLike]) -> list[Image.Image]:
    """The images of one request. Files are rendered; pictures and arrays must be 8-bit already."""
    rendered = {at: Image.fromarray(whole_picture(scene)) for at, scene in open_files_among(images).items()}
    try:
        return [rendered[at] if at in rendered else read_image(image) for at, image in enumerate(images)]
    except NotEightBitError as error:
        # An array has no metadata, and may be one chip of many, so a stretch of its own would mislead.
        raise NotEightBitError(f"{error}: use eojev.read(image, sensor=...) or eojev.read(image, range=...)") from None


def _downloaded(image: ImageLike) -> ImageLike:
    """Only large raster formats are worth reading by ranges, and not every server allows it."""
    if not isinstance(image, str):
        return image
    if image.startswith("data:"):
        return fetch_bytes(image)
    if is_web_address(image) and suffix_of(image) not in RASTER_SUFFIXES and not is_stac(image):
        return fetch_bytes(image)
    return image
