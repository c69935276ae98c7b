"""A chip as a person needs to see it: what the model saw, the ground around it, and where that is."""

import math
from typing import Any

import numpy as np
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox
from PIL import Image

from eojev.export.pages import image_url
from eojev.imagery import grids
from eojev.imagery.projection import WGS84, is_on_earth, transformer
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.framing import centred_window

LONGEST_SIDE = 640
LONGEST_SIDE_AROUND = 384

Json = dict[str, Any]


def card_of(chip: Chip, source: Source) -> Json:
    names = dict(enumerate(view.name for view in source.viewer.views))
    pictures = []
    for number, image in enumerate(chip.images_to_label):
        metres_across = chip.metres and chip.metres * math.sqrt(image.width / image.height)
        pictures.append({"url": image_url(image, LONGEST_SIDE), "name": names.get(number, ""), "metres": metres_across})
    return {
        "id": chip.id,
        "state": chip.state,
        "pictures": pictures,
        "around": _surroundings(chip, source),
        "place": _place(chip, source),
        "gaps": _gaps(chip),
    }


def describe_place(x: float, y: float, crs: CRS) -> str:
    """In degrees or, on a local grid, in its own units."""
    if not is_on_earth(crs):
        return f"x {x:,.1f}, y {y:,.1f}"
    longitude, latitude = transformer(crs, WGS84).transform(x, y)
    if not np.isfinite([longitude, latitude]).all():
        return ""
    longitude = (longitude + 180) % 360 - 180
    north_or_south = "N" if latitude >= 0 else "S"
    east_or_west = "E" if longitude >= 0 else "W"
    return f"{abs(latitude):.5f}\N{DEGREE SIGN} {north_or_south}, {abs(longitude):.5f}\N{DEGREE SIGN} {east_or_west}"


def _place(chip: Chip, source: Source) -> str:
    parts = []
    if chip.geometry and source.crs:
        point = chip.geometry.point_on_surface()
        parts.append(describe_place(point.x, point.y, source.crs))
    if chip.scene is not None:
        parts.append(" to ".join(dict.fromkeys(filter(None, source.stacks[chip.scene].dates))))
    return " \N{MIDDLE DOT} ".join(filter(None, parts))


def _gaps(chip: Chip) -> str:
    if chip.valid_fraction is None or chip.valid_fraction == 1:
        return ""
    missing = f"{min(99, math.ceil(100 * (1 - chip.valid_fraction)))}% has no data"
    if chip.own_pixels is None:
        return f"{missing}, and is black."
    return f"{missing}. The greyed part is not this chip's ground, so label the rest."


def _surroundings(chip: Chip, source: Source) -> Json | None:
    """Three times as wide as the chip, and clear where there is no data. None for an image that is used whole."""
    if chip.scene is None or not source.spec.cuts_chips:
        return None
    shape, window = _shape_and_window(chip, chip.scene, source)
    around = grids.window(window, -window.width, -window.height, 3 * window.width, 3 * window.height)
    around = grids.shrunk_to(around, LONGEST_SIDE_AROUND)
    views = [Image.fromarray(scene.read_rgba(around)) for scene in source.stacks[chip.scene].scenes]
    pixel = grids.pixel_metres(around)
    return {
        "urls": [image_url(image, LONGEST_SIDE_AROUND) for image in views],
        "outline": _svg_path(shape, around),
        "metres": pixel and pixel[0] * around.width,
    }


def _shape_and_window(chip: Chip, scene: int, source: Source) -> tuple[shapely.Geometry, GeoBox]:
    """On the scene's grid: what the question is about, and the ground that the chip's pictures show."""
    grid = source.stacks[scene].grid
    if chip.corner:
        top, left = chip.corner
        window = grids.window(grid, left, top, *source.tilings[scene].size)
        return grids.outline(window), window
    assert source.crs is not None
    (shape,) = grids.placed_on(grid, np.array([chip.geometry]), source.crs)
    return shape, centred_window(shape, grid, source.spec)


def _svg_path(shape: shapely.Geometry, grid: GeoBox) -> str:
    """In hundredths of the grid's width and height. A point or a line gets a ring around it."""
    pixel = grid.transform.a
    shape = shape if shape.area > pixel**2 else shape.buffer(0.03 * grid.width * pixel)
    rings = []
    for ring in shapely.get_rings(shapely.get_parts(shape.simplify(pixel / 2))):
        cols, rows = ~grid.transform @ tuple(shapely.get_coordinates(ring).T)
        points = zip(100 * cols / grid.width, 100 * rows / grid.height, strict=True)
        rings.append("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points) + "Z")
    return "".join(rings)
