"""The window of a scene that shows a footprint, and the outline that marks it there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from d3_runtime import Picture
from eojev.imagery import grids
from eojev.sources.chip import Chip
from eojev.sources.spec import Length, SourceSpec

SMALLEST_CHIP = Length(64, in_metres=False)
CONTEXT_SHARE = 0.25  # of the footprint's size, on each side
LARGEST_SIDE = 1280  # The model would shrink anything larger.

# As EO-Jev saw every building that it was trained on.
SMALLEST_CROP = Length(96, in_metres=False)
OUTLINE_WIDTH = 2
OUTLINE_COLOUR = (255, 0, 0)


class PixelBox(NamedTuple):
    """Its right and bottom are excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, shape: shapely.Geometry, grid: GeoBox) -> "PixelBox":
        """The pixels of `grid` whose centres lie within the shape's bounds, and at least one."""
        west, south, east, north = shape.bounds
        cols, rows = ~grid.transform @ (np.array([west, east]), np.array([north, south]))
        left, right = _span(cols, grid.width)
        top, bottom = _span(rows, grid.height)
        return cls(left, top, right, bottom)


def centred_window(shape: shapely.Geometry, scene: GeoBox, spec: SourceSpec) -> GeoBox:
    """Square on the ground, centred on the footprint, and made of the scene's own pixels."""
    west, south, east, north = shape.bounds
    col, row = ~scene.transform @ ((west + east) / 2, (south + north) / 2)
    here = grids.window(scene, int(col), int(row), 1, 1)
    across, down = grids.pixel_metres(here) or (1, 1)
    # These sizes are all in rows.
    side = max((east - west) / scene.transform.a * across / down, (south - north) / scene.transform.e)
    margin = spec.margin.pixels(here)[1] if spec.margin else CONTEXT_SHARE * side
    smallest = (spec.tile or SMALLEST_CHIP).pixels(here)[1]
    height = max(round(side + 2 * margin), smallest, 2)
    width = round(height * down / across)
    window = grids.window(scene, round(col - width / 2), round(row - height / 2), width, height)
    return grids.shrunk_to(window, LARGEST_SIDE)


def authors_window(shape: shapely.Geometry, scene: GeoBox, spec: SourceSpec) -> GeoBox:
    """Square in pixels, twice the footprint's size, and moved to lie in the scene."""
    box = PixelBox.of(shape, scene)
    here = grids.window(scene, box.left, box.top, 1, 1)
    longer = max(box.right - box.left, box.bottom - box.top)
    side = longer + 2 * spec.margin.pixels(here)[1] if spec.margin else 2 * longer
    side = max(side, (spec.tile or SMALLEST_CROP).pixels(here)[1])
    left = _moved_inside((box.left + box.right) // 2 - side // 2, side, scene.width)
    top = _moved_inside((box.top + box.bottom) // 2 - side // 2, side, scene.height)
    return grids.shrunk_to(grids.window(scene, left, top, side, side), LARGEST_SIDE)


def outlined(chip: Chip, shape: shapely.Geometry, window: GeoBox) -> Chip:
    """With a frame just outside the footprint's box, in every picture. The pictures show `window`."""
    height, width, _ = chip.pictures[0].pixels.shape
    box = PixelBox.of(shape, window.zoom_to((height, width)))
    is_frame = np.zeros((height, width, 1), bool)
    top, left = max(0, box.top - OUTLINE_WIDTH), max(0, box.left - OUTLINE_WIDTH)
    is_frame[top : box.bottom + OUTLINE_WIDTH, left : box.right + OUTLINE_WIDTH] = True
    is_frame[box.top : box.bottom, box.left : box.right] = False
    colour = np.array(OUTLINE_COLOUR, np.uint8)
    pictures = tuple(Picture.of(np.where(is_frame, colour, picture.pixels)) for picture in chip.pictures)
    return replace(chip, pictures=pictures, digest=None)  # Neighbours at an edge may differ in nothing else.


def _span(ends: np.ndarray, extent: int) -> tuple[int, int]:
    start, stop = np.ceil(ends - 0.5).clip(0, extent).astype(int).tolist()
    if start < stop:
        return start, stop
    under_its_middle = int(np.clip(ends.mean(), 0, extent - 1))
    return under_its_middle, under_its_middle + 1


def _moved_inside(start: int, side: int, extent: int) -> int:
    return max(0, min(start, extent - side))
