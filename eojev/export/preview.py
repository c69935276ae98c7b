"""A sheet of what the model would see."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from d3_runtime import ImageError
from eojev.core.names import counted
from eojev.export.figures import Figure, new_figure, plain, side_by_side
from eojev.export.map_axes import show_imagery
from eojev.imagery import grids
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead

CHIPS_SHOWN = 18
UNUSABLE_CHIPS_SHOWN = 3
RECIPES_SHOWN = 3
PICTURES_ACROSS = 6
OVERVIEW_INCHES = 5
TALLEST_PICTURE = 1200  # in pixels


def sample_chips(source: Source) -> list[Chip]:
    """Spread over the source. Chips that the model would get come first, with a few that it would not."""
    count = min(len(source), 3 * CHIPS_SHOWN)
    picked = np.sort(np.random.default_rng(0).choice(len(source), count, replace=False))
    chips = list(read_ahead(source, picked))
    usable = [chip for chip in chips if chip.status == "ok"]
    unusable = sorted((chip for chip in chips if chip.status != "ok"), key=lambda chip: chip.status)
    unusable = unusable[:UNUSABLE_CHIPS_SHOWN]
    spread = np.linspace(0, len(usable) - 1, min(len(usable), CHIPS_SHOWN - len(unusable))).round().astype(int)
    return [usable[at] for at in spread] + unusable


def draw_preview(source: Source, chips: Sequence[Chip]) -> Figure:
    views = max(len(chip.pictures) for chip in chips) or 1
    columns = min(len(chips), max(1, PICTURES_ACROSS // views))
    rows = math.ceil(len(chips) / columns)
    picture_inches = 6 / views if len(chips) == 1 else 2
    sheet_inches = columns * views * picture_inches
    overview_inches = OVERVIEW_INCHES if source.stacks and len(source) > 1 else 0
    figure = new_figure(sheet_inches + overview_inches, max(rows * (picture_inches + 0.3), overview_inches) + 0.6)
    sheet: FigureBase = figure
    if overview_inches:
        overview, sheet = figure.subfigures(1, 2, squeeze=False, width_ratios=[overview_inches, sheet_inches])[0]
        _draw_overview(overview.subplots(), source, chips)
    panels = sheet.subplots(rows, columns, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    for axes, chip in zip(panels, chips, strict=False):
        axes.set_title(plain(chip.id[-28 * views :], 60, 1), fontsize=8)
        if chip.pictures:
            axes.imshow(side_by_side(chip.images, TALLEST_PICTURE))
        else:
            axes.text(0.5, 0.5, plain(f"{chip.status}: {chip.message}", 24, 6), ha="center", va="center", fontsize=8)
    recipes = list(dict.fromkeys(rendering.describe() for _, rendering in source.viewer.renderings))
    lines = [plain(recipe, 45 + 18 * columns * views, 3) for recipe in recipes[:RECIPES_SHOWN]]
    figure.suptitle("\n".join([counted(len(source), "chip"), *lines]), fontsize=9)
    return figure


def _draw_overview(axes: Axes, source: Source, chips: Sequence[Chip]) -> None:
    """The first scene, with the outlines of the chips on the sheet."""
    stack = source.stacks[0]
    grid = stack.grid
    shapes = np.array([chip.geometry for chip in chips if chip.scene == 0 and chip.geometry], object)
    if len(shapes) and source.crs:
        shapes = grids.placed_on(grid, shapes, source.crs)
        if source.spec.aoi or source.spec.footprints:
            grid = grids.around(grid, shapes)
    grid = grids.shrunk_to(grid, 800)
    try:
        show_imagery(axes, stack.scenes[0].read_rgba(grid), grid)
    except ImageError:  # The sheet shows which chips cannot be read, and why.
        show_imagery(axes, None, grid)
    axes.set_title(plain(stack.name, 60, 1), fontsize=8)
    for part in shapely.get_parts(shapes):
        points = shapely.get_coordinates(part.exterior if isinstance(part, shapely.Polygon) else part)
        axes.plot(*points.T, color="#ff2d95", linewidth=1, marker="+" if len(points) == 1 else None)
