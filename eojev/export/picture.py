"""A run as a picture: the imagery, the answers over it, and a legend."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
import rasterio.features
import shapely
from matplotlib.patches import Patch

from eojev.export.backdrop import SCENES_DRAWN, load_backdrop
from eojev.export.colours import option_colours
from eojev.export.figures import new_figure, plain
from eojev.export.rasters import NO_ANSWER, Cells
from eojev.imagery.grid import Grid
from eojev.table import of_question

if TYPE_CHECKING:
    from eojev.results import Results

QUESTIONS_DRAWN = 8
PANEL_INCHES = 4.8
OPACITY = 0.62


def write_picture(results: "Results", questions: Sequence[str], path: Path) -> None:
    draw(results, questions).write(path)


def draw(results: "Results", questions: Sequence[str]) -> Any:
    manifest, questions = results.manifest, questions[:QUESTIONS_DRAWN]
    scenes = range(min(len(manifest.scenes), SCENES_DRAWN))
    backdrops = [load_backdrop(results.folder, scene) for scene in scenes]
    grids = [shown[1] if shown else manifest.scenes[at].to_grid().shrunk_to(1200) for at, shown in enumerate(backdrops)]
    tallness = float(np.clip(max((ground_aspect(grid) * _tallness(grid) for grid in grids), default=0.8), 0.4, 1.5))
    rows, columns = len(questions) * max(1, len(scenes)), 2 if scenes else 1
    figure = new_figure(columns * PANEL_INCHES + 2.6, rows * (PANEL_INCHES * tallness + 0.5) + 0.3)
    panels = iter(figure.subplots(rows, columns, squeeze=False))
    for question in questions:
        for scene, backdrop, grid in zip(scenes, backdrops, grids, strict=True):
            imagery, answers = next(panels)
            for axes in (imagery, answers):
                show_imagery(axes, None if backdrop is None else backdrop[0], grid)
            imagery.set_title(plain(manifest.scenes[scene].name, 60, 1), fontsize=10)
            _scale_bar(imagery, grid)
            _draw_answers(answers, results, question, scene, grid)
            _label(answers, results, question)
        if not scenes:
            (answers,) = next(panels)
            (_draw_points if manifest.crs else _draw_counts)(answers, results, question)
            _label(answers, results, question)
    more = f"; the first {len(scenes)} of {len(manifest.scenes)} scenes" if len(manifest.scenes) > len(scenes) else ""
    figure.supxlabel(plain(f"Answers of {results.answered_by}{more}", 140), fontsize=8, color="0.35")
    return figure


def show_imagery(axes: Any, rgba: np.ndarray | None, grid: Grid) -> None:
    west, south, east, north = grid.bounds
    if rgba is not None:
        axes.imshow(rgba, extent=(west, east, south, north))
    axes.set(xlim=(west, east), ylim=(south, north), xticks=[], yticks=[], aspect=ground_aspect(grid))
    axes.set_autoscale_on(False)


def ground_aspect(grid: Grid) -> float:
    """How much longer a unit of y is on the ground than a unit of x."""
    size = grid.pixel_metres()
    return (size[1] / -grid.transform.e) / (size[0] / grid.transform.a) if size else 1.0


def _tallness(grid: Grid) -> float:
    west, south, east, north = grid.bounds
    return (north - south) / (east - west)


def _draw_answers(axes: Any, results: "Results", question: str, scene: int, grid: Grid) -> None:
    colours = option_colours(results.questions[question])
    if results.manifest.scenes[scene].tile:
        if (cells := Cells.of(results, question, scene)) is None:
            return
        classes, grid = cells.classes(), cells.grid
    else:
        shapes, values = _answered_shapes(results, question, scene)
        if not len(shapes):
            return
        shapes = grid.project(shapes, results.manifest.crs) if grid.crs else np.array([grid.footprint()])
        # A feature smaller than this would not be seen.
        small = np.sqrt(shapely.area(shapes)) < (east_west := grid.width * grid.transform.a) / 150
        shapes[small] = shapely.buffer(shapes[small], east_west / 200, quad_segs=4)
        size, pairs = (grid.height, grid.width), zip(shapes, values, strict=True)
        classes = rasterio.features.rasterize(pairs, size, NO_ANSWER, transform=grid.transform, dtype="uint8")
    table = np.zeros((NO_ANSWER + 1, 4), np.uint8)
    table[: len(colours)] = np.column_stack([colours, np.full(len(colours), round(255 * OPACITY))])
    west, south, east, north = grid.bounds
    axes.imshow(table[classes], extent=(west, east, south, north), interpolation="nearest", aspect=axes.get_aspect())


def _draw_points(axes: Any, results: "Results", question: str) -> None:
    shapes, values = _answered_shapes(results, question)
    points = shapely.point_on_surface(shapes)
    colours = option_colours(results.questions[question])[values] / 255
    axes.scatter(shapely.get_x(points), shapely.get_y(points), c=colours, s=30, edgecolors="0.3", linewidths=0.4)
    axes.set(xlabel="longitude", ylabel="latitude")


def _draw_counts(axes: Any, results: "Results", question: str) -> None:
    colours = option_colours(results.questions[question]) / 255
    counts = list(results.counts(question).items())[: len(colours)]
    axes.barh(range(len(counts)), [count for _, count in counts], color=colours, edgecolor="0.3", linewidth=0.4)
    axes.set_yticks(range(len(counts)), [plain(name, 30, 1) for name, _ in counts], fontsize=8)
    axes.set_xlabel("chips")
    axes.invert_yaxis()


def _answered_shapes(results: "Results", question: str, scene: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    rows = of_question(results.table, question, answered=True)
    rows = rows if scene is None else rows.filter(pc.field("scene") == scene)
    values = pc.index_in(rows["answer"], pc.cast(list(results.questions[question].keys), "string")).to_numpy()
    return shapely.from_wkb(rows["geometry"].to_numpy() if results.manifest.crs else [None] * len(rows)), values


def _label(axes: Any, results: "Results", question: str) -> None:
    asked = results.questions[question]
    axes.set_title(plain(asked.instructions or question, 55), fontsize=10)
    if not (results.manifest.scenes or results.manifest.crs):
        return
    entries = list(zip(results.counts(question).items(), option_colours(asked) / 255, strict=False))
    if len(entries) > 12:
        entries = sorted((entry for entry in entries if entry[0][1]), key=lambda entry: -entry[0][1])[:20]
    handles = [Patch(facecolor=colour, edgecolor="0.3", linewidth=0.5) for _, colour in entries]
    labels = [f"{plain(name, 26, 1)} ({count:,})" for (name, count), _ in entries]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, borderaxespad=0)


def _scale_bar(axes: Any, grid: Grid) -> None:
    if size := grid.pixel_metres():
        width = size[0] * grid.width
        power = 10 ** np.floor(np.log10(width / 4))
        metres = max(step * power for step in (1, 2, 5) if step * power <= width / 4)
        axes.plot(
            [0, metres / width],
            [-0.02, -0.02],
            color="black",
            lw=3,
            transform=axes.transAxes,
            clip_on=False,
            solid_capstyle="butt",
        )
        label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
        axes.text(metres / width + 0.01, -0.02, label, va="center", fontsize=8, transform=axes.transAxes)
