"""Fill that a raster does not declare: the black or white around a survey, a swath or a mosaic.

A shadow and a roof have the same values, but lie inside the image. Cloud and snow may reach its edge, but fade into the
ground around them or have a ragged outline, where fill ends at once.
"""

import enum
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

WHITES = (255, 32767, 65535)
JPEG_TOLERANCE = 8  # JPEG leaves noise of about this many levels in the fill beside an edge.
EDGE_RUN = 16  # pixels along the edge, that must all be exactly the fill
SMALLEST_SCENE = 256  # A smaller raster is a chip, which one cloud can cover from corner to corner.

# How the outline of a white region is judged. Darkness is a share of the white, and distances are in pixels.
PATCH_REACH = 12
PAST_THE_BLEND = 3
LEAST_DARKNESS = 0.04
LEAST_SHARE_OF_THE_STEP = 0.6
MOST_RAGGED = 0.1

Shape = tuple[int, int]
Pixel = tuple[int, int]  # row and column
Read = Callable[[Window], np.ndarray]  # stored values [bands, height, width], of a window inside the raster


class FillRule(enum.Enum):
    NONE = enum.auto()  # for classes, where zero is a value
    ANYWHERE = enum.auto()  # for measurements, which never have these values
    BORDER = enum.auto()  # for photos
    BLACK_BORDER = enum.auto()  # for a plain picture that is shown whole, which must reach the model as it is


class Fill(NamedTuple):
    value: int
    tolerance: int = 0

    def matches(self, stored: np.ndarray) -> np.ndarray:
        """[height, width]: where every band has the value."""
        if self == BLACK:
            return ~np.any(stored, axis=0)
        if not self.tolerance:
            return (stored == self.value).all(0)
        return np.all(np.abs(stored.astype(np.float32) - self.value) <= self.tolerance, axis=0)

    def describe(self) -> str:
        return f"the {'white' if self.value else 'black'} border ({self.value}) is taken for fill"


BLACK = Fill(0)


def find_fills(read: Read, shape: Shape, is_lossy: bool, whites: tuple[int, ...] = WHITES) -> list[Fill]:
    """Those that the raster's corners and the middles of its edges show."""
    corners = list(itertools.product((0, shape[0] - 1), (0, shape[1] - 1)))
    middles = [(row, shape[1] // 2) for row in (0, shape[0] - 1)] + [(shape[0] // 2, col) for col in (0, shape[1] - 1)]
    value_at = {pixel: _value_along_the_edge(read, shape, pixel) for pixel in (*corners, *middles)}
    fills = []
    for value in (0, *whites):
        fill = Fill(value, JPEG_TOLERANCE if is_lossy else 0)
        places = [pixel for pixel, found in value_at.items() if found == value]
        own_corners = [corner for corner in corners if corner in places]
        # A roof that the edge cuts through lies at one place only, and is square.
        is_a_border = own_corners and (len(places) > 1 or _is_a_cut_corner(read, shape, fill, own_corners[0]))
        if value == 0 and places:
            fills.append(fill if is_a_border else BLACK)
        elif is_a_border and _is_fill(read, shape, fill, places, is_all_around=own_corners == corners):
            fills.append(fill)
    return fills


def _is_a_cut_corner(read: Read, shape: Shape, fill: Fill, corner: Pixel) -> bool:
    """Whether the fill there is a triangle. In more than 8 bits, any shape will do: no roof is that bright."""
    if fill.value > 255:
        return True
    row, col = corner
    end_row, _ = _first_outside(read, shape, fill, corner, (shape[0] // 2, col))
    _, end_col = _first_outside(read, shape, fill, corner, (row, shape[1] // 2))
    if min(abs(end_row - row), abs(end_col - col)) < EDGE_RUN:
        return False
    return not _has(read, shape, fill, ((row + 3 * end_row) // 4, (col + 3 * end_col) // 4))


def _value_along_the_edge(read: Read, shape: Shape, pixel: Pixel) -> float | None:
    """That of all bands on a short run of the raster's outermost pixels, if they have just one."""
    window = _around(pixel, EDGE_RUN, shape)
    patch = read(window)
    runs = []
    if pixel[0] in (0, shape[0] - 1):
        runs.append(patch[:, pixel[0] - window.row_off])
    if pixel[1] in (0, shape[1] - 1):
        runs.append(patch[:, :, pixel[1] - window.col_off])
    return next((run.flat[0] for run in runs if (run == run.flat[0]).all()), None)


def _is_fill(read: Read, shape: Shape, fill: Fill, places: list[Pixel], is_all_around: bool) -> bool:
    """Whether the white at `places` ends as fill does: at once, and along a smooth line or all around a scene."""
    is_a_scene = max(shape) >= SMALLEST_SCENE
    patches = _outline_patches(read, shape, fill, places)
    if not patches:
        return is_a_scene
    masks = [Fill(fill.value, 3 * fill.tolerance).matches(patch) for patch in patches]  # JPEG rings most just there.
    return _is_a_step(patches, masks, fill.value) and ((is_a_scene and is_all_around) or _is_smooth(masks))


def _outline_patches(read: Read, shape: Shape, fill: Fill, places: list[Pixel]) -> list[np.ndarray]:
    """Where the fill ends, on the way from each place to the ground. Empty if no ground is found."""
    rows, cols = ([int(share * side) for share in (0.5, 0.3, 0.7, 0.1, 0.9)] for side in shape)
    ground = next((pixel for pixel in itertools.product(rows, cols) if not _has(read, shape, fill, pixel)), None)
    if ground is None:
        return []
    return [read(_around(_first_outside(read, shape, fill, place, ground), PATCH_REACH, shape)) for place in places]


def _first_outside(read: Read, shape: Shape, fill: Fill, start: Pixel, end: Pixel) -> Pixel:
    """By halving the line from `start`, which has the fill, to `end`, which has not."""
    while max(abs(start[0] - end[0]), abs(start[1] - end[1])) > 1:
        middle = (start[0] + end[0]) // 2, (start[1] + end[1]) // 2
        start, end = (middle, end) if _has(read, shape, fill, middle) else (start, middle)
    return end


def _has(read: Read, shape: Shape, fill: Fill, pixel: Pixel) -> bool:
    return bool(fill.matches(read(_around(pixel, 0, shape))).all())


def _is_a_step(patches: list[np.ndarray], masks: list[np.ndarray], white: int) -> bool:
    """Whether the pixels near the white are about as dark as those farther from it."""
    from scipy import ndimage  # It is slow to import.

    distance = np.concatenate([ndimage.distance_transform_cdt(~mask).ravel() for mask in masks])
    darkness = np.concatenate([1 - patch.mean(0).ravel() / white for patch in patches])
    near, far = darkness[distance == PAST_THE_BLEND], darkness[distance > 2 * PAST_THE_BLEND]
    if not near.size or not far.size:
        return False
    return bool(np.median(near) >= max(LEAST_DARKNESS, LEAST_SHARE_OF_THE_STEP * np.median(far)))


def _is_smooth(masks: list[np.ndarray]) -> bool:
    from scipy import ndimage

    are_smooth = []
    for mask in masks:
        ragged = np.count_nonzero(mask != ndimage.median_filter(mask, 7, mode="nearest"))
        outline = np.count_nonzero(ndimage.distance_transform_cdt(~mask) == 1)
        are_smooth.append(ragged < MOST_RAGGED * outline)
    return bool(np.mean(are_smooth) >= 0.5)  # At the others, a frame may turn a corner.


def _around(pixel: Pixel, reach: int, shape: Shape) -> Window:
    return widened(Window(pixel[1], pixel[0], 1, 1), reach, shape)


def widened(window: Window, margin: int, shape: Shape) -> Window:
    """And cut to the raster."""
    (top, bottom), (left, right) = window.toranges()
    rows = max(0, top - margin), min(shape[0], bottom + margin)
    cols = max(0, left - margin), min(shape[1], right + margin)
    return Window(cols[0], rows[0], cols[1] - cols[0], rows[1] - rows[0])
