"""A sheet of what the model would see."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from PIL import Image

from d3_runtime import ImageError
from eojev.chip import Chip
from eojev.export.backdrop import around
from eojev.export.figures import new_figure, plain
from eojev.export.picture import show_imagery
from eojev.read_ahead import read_ahead
from eojev.sources import Source

CHIPS_SHOWN = 18


def sample_chips(source: Source) -> list[Chip]:
    """Spread over the source. Chips that the model would get come first, with a few that it would not."""
    count = min(len(source), 3 * CHIPS_SHOWN)
    picked = np.sort(np.random.default_rng(0).choice(len(source), count, replace=False))
    chips = list(read_ahead(source, picked))
    usable, others = ([chip for chip in chips if (chip.status == "ok") is wanted] for wanted in (True, False))
    others = sorted(others, key=lambda chip: chip.status)[:3]
    spread = np.linspace(0, len(usable) - 1, min(len(usable), CHIPS_SHOWN - len(others))).round().astype(int)
    return [usable[at] for at in spread] + others


def draw_preview(source: Source, chips: Sequence[Chip]) -> Any:
    views = max(len(chip.images) for chip in chips) or 1
    columns = min(len(chips), max(1, 6 // views))
    rows, side = math.ceil(len(chips) / columns), 6 / views if len(chips) == 1 else 2
    with_map = bool(source.grounds) and len(source) > 1
    figure = new_figure(columns * views * side + 5 * with_map, max(rows * (side + 0.3), 5 * with_map) + 0.6)
    sheet = figure
    if with_map:
        overview, sheet = figure.subfigures(1, 2, width_ratios=[5, columns * views * side])
        _draw_overview(overview.subplots(), source, chips)
    panels = sheet.subplots(rows, columns, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    for axes, chip in zip(panels, chips, strict=False):
        axes.set_title(plain(chip.id[-28 * views :], 60, 1), fontsize=8)
        if chip.images:
            axes.imshow(side_by_side(chip.images))
        else:
            axes.text(0.5, 0.5, plain(f"{chip.status}: {chip.message}", 24, 6), ha="center", va="center", fontsize=8)
    recipes = dict.fromkeys(
        plain(rendering.describe(), 45 + 18 * columns * views, 3) for _, rendering in source.renderings
    )
    figure.suptitle("\n".join([f"{len(source):,} chip{'s' * (len(source) != 1)}", *list(recipes)[:3]]), fontsize=9)
    return figure


def side_by_side(images: Sequence[Image.Image]) -> Image.Image:
    height = min(1200, max(image.height for image in images))
    scaled = [image.resize((max(1, round(image.width * height / image.height)), height)) for image in images]
    gap = np.full((height, max(1, height // 40), 3), 255, np.uint8)
    return Image.fromarray(np.hstack([part for image in scaled for part in (gap, np.asarray(image))][1:]))


def _draw_overview(axes: Any, source: Source, chips: Sequence[Chip]) -> None:
    """The first scene, with the outlines of the chips on the sheet."""
    ground = source.grounds[0]
    grid = ground.grid
    shapes = np.array([chip.geometry for chip in chips if chip.scene == 0 and chip.geometry], object)
    if len(shapes):
        shapes = grid.project(shapes, source.crs)
        grid = around(grid, shapes) if source.spec.aoi or source.spec.features else grid
    grid = grid.shrunk_to(800)
    try:
        rgb, valid = ground.views[0].read(grid)
        show_imagery(axes, np.dstack([rgb, valid * np.uint8(255)]), grid)
    except ImageError:  # The sheet shows which chips cannot be read, and why.
        show_imagery(axes, None, grid)
    axes.set_title(plain(ground.name, 60, 1), fontsize=8)
    for part in shapely.get_parts(shapes):
        points = shapely.get_coordinates(part.exterior if isinstance(part, shapely.Polygon) else part)
        axes.plot(*points.T, color="#ff2d95", linewidth=1, marker="+" if len(points) == 1 else None)
