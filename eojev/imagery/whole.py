"""Whole rasters as pictures: `eojev.read`, and the images of `system_one` and `ask`."""

import logging
import math
import os
from collections.abc import Sequence
from typing import Any

from PIL import Image
from pydantic import ValidationError

from d3_runtime import ImageError, NotEightBitError, check_image_size, explain, fetch_bytes, read_image
from eojev.errors import InputError
from eojev.imagery.discover import is_stac, open_product
from eojev.imagery.recipes import decide_renderings, report
from eojev.imagery.rendering import RenderOptions
from eojev.imagery.scene import Scene
from eojev.imagery.storage import RASTER_SUFFIXES, suffix_of

log = logging.getLogger(__name__)

MOST_PIXELS_SEEN = 1_638_400  # EO-Jev shrinks anything larger.


def read(
    source: Any,
    *,
    sensor: str | None = None,
    bands: Sequence[str | int] | str | None = None,
    scale: float | None = None,
    offset: float | None = None,
    range: tuple[float, float] | None = None,
) -> Image.Image:
    """Any raster as a north-up RGB image at its native size, rendered as a run would render it.

    `source` is a file, a URL, a folder of one file per band, a STAC item, the bytes of a file, or an array.
    """
    options = render_options(sensor=sensor, bands=bands, scale=scale, offset=offset, range=range)
    return picture_of(open_scenes([source], [options])[0])


def render_options(**given: Any) -> RenderOptions:
    try:
        return RenderOptions(**given)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def open_scenes(sources: Sequence[Any], options: Sequence[RenderOptions]) -> list[Scene]:
    """Scenes that will be seen together, and so share any stretch."""
    products = [open_product(_downloaded(source)) for source in sources]
    renderings = decide_renderings([([product], each) for product, each in zip(products, options, strict=True)])
    report([(product.name, rendering) for product, rendering in zip(products, renderings, strict=True)])
    return [Scene(product, rendering) for product, rendering in zip(products, renderings, strict=True)]


def picture_of(scene: Scene) -> Image.Image:
    try:
        check_image_size(scene.grid.width, scene.grid.height, scene.product.name)
    except ImageError as error:
        raise ImageError(f"{error}. Map a whole scene in chips with `eojev run --tile`") from None
    return Image.fromarray(scene.read(scene.grid)[0])


def warn_if_shrunk(scene: Scene) -> None:
    grid = scene.grid
    if (shrink := math.sqrt(grid.width * grid.height / MOST_PIXELS_SEEN)) > 1:
        size = grid.pixel_metres()
        effect = (
            f"from {size[0]:.3g} m to {size[0] * shrink:.3g} m a pixel or coarser"
            if size
            else f"{shrink:.1f} times or more"
        )
        log.warning(
            "%s is %d x %d pixels, so the model sees it shrunk %s. To keep the detail, use `eojev run --tile`.",
            *(scene.product.name, grid.width, grid.height, effect),
        )


def read_request_images(sources: Sequence[Any]) -> list[Image.Image]:
    """The images of one request. Files are rendered; pictures and arrays must be 8-bit already."""
    files = {at: source for at, source in enumerate(sources) if isinstance(source, str | os.PathLike | bytes)}
    scenes = dict(zip(files, open_scenes(list(files.values()), [RenderOptions()] * len(files)), strict=True))
    for scene in scenes.values():
        warn_if_shrunk(scene)
    try:
        return [picture_of(scenes[at]) if at in scenes else read_image(source) for at, source in enumerate(sources)]
    except NotEightBitError as error:
        # An array has no metadata, and may be one chip of many, so a stretch of its own would mislead.
        raise NotEightBitError(f"{error}: use eojev.read(image, sensor=...) or eojev.read(image, range=...)") from None


def _downloaded(source: Any) -> Any:
    """Only large raster formats are worth reading by ranges, and not every server allows it."""
    if isinstance(source, str) and source.startswith("data:"):
        return fetch_bytes(source)
    is_url = isinstance(source, str) and source.startswith(("http://", "https://"))
    return (
        fetch_bytes(source) if is_url and suffix_of(source) not in RASTER_SUFFIXES and not is_stac(source) else source
    )
