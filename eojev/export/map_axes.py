"""Imagery on a pair of axes, in its true proportions."""

import math

import numpy as np
from matplotlib.axes import Axes
from odc.geo.geobox import GeoBox

from eojev.imagery.grids import pixel_metres


def show_imagery(axes: Axes, rgba: np.ndarray | None, grid: GeoBox) -> None:
    west, south, east, north = grid.boundingbox
    if rgba is not None:
        axes.imshow(rgba, extent=(west, east, south, north))
    axes.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], aspect=_ground_aspect(grid))
    axes.set_autoscale_on(False)


def show_over_imagery(axes: Axes, rgba: np.ndarray, grid: GeoBox) -> None:
    west, south, east, north = grid.boundingbox
    axes.imshow(rgba, extent=(west, east, south, north), interpolation="nearest", aspect=axes.get_aspect())


def tallness(grid: GeoBox) -> float:
    """Its height over its width, on the ground."""
    return _ground_aspect(grid) * grid.boundingbox.span_y / grid.boundingbox.span_x


def draw_scale_bar(axes: Axes, grid: GeoBox) -> None:
    size = pixel_metres(grid)
    if size is None:
        return
    width = size[0] * grid.width
    power = 10 ** math.floor(math.log10(width / 4))
    metres = max(step * power for step in (1, 2, 5) if step * power <= width / 4)
    label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    end, below = metres / width, -0.02
    axes.plot([0, end], [below, below], "k", lw=3, transform=axes.transAxes, clip_on=False, solid_capstyle="butt")
    axes.text(end + 0.01, below, label, va="center", fontsize=8, transform=axes.transAxes)


def _ground_aspect(grid: GeoBox) -> float:
    """How much longer a unit of y is on the ground than a unit of x."""
    size = pixel_metres(grid)
    if size is None:
        return 1.0
    return (size[1] / -grid.transform.e) / (size[0] / grid.transform.a)
