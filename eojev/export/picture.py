"""A run as a picture: the imagery, the answers over it, and a legend."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
import rasterio.features
import shapely
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from eojev.export import rasters
from eojev.export.backdrop import SCENES_DRAWN, load_backdrop
from eojev.export.colours import NUMBER_COLOURS, option_colours
from eojev.export.figures import new_figure, plain
from eojev.export.rasters import Cells
from eojev.heads.head import ANSWERED_BY
from eojev.imagery.grid import Grid
from eojev.table import of_question, option_numbers

if TYPE_CHECKING:
    from eojev.results import Results

QUESTIONS_DRAWN = 8
PANEL_INCHES = 4.8
OPACITY, NUMBER_OPACITY = 0.62, 1.0  # Imagery that shows through would falsify a colour bar.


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
    answerers = {name for question in questions for name in results.distinct("answered_by", question)}
    head = f"a head taught on {manifest.model.name if manifest.model else 'features'}"
    credit = " and ".join(sorted(head if name == ANSWERED_BY else name for name in answerers))
    figure.supxlabel(plain(f"Answers of {credit or 'no model'}{more}", 140), fontsize=8, color="0.35")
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
    is_number = results.questions[question].number is not None
    if results.manifest.scenes[scene].tile:
        if (
            cells := Cells.of(results, question, scene, rasters.numbers if is_number else rasters.probabilities)
        ) is None:
            return
        grid = cells.grid
        values = cells.values[0] if is_number else np.where(np.isnan(cells.values[0]), np.nan, cells.classes())
        sure = rasters.is_judged(results, question) and Cells.of(results, question, scene, rasters.settled)
        is_open = np.isnan(sure.values[0]) & ~np.isnan(values) if sure else np.zeros(values.shape, bool)
        values = np.where(is_open | np.isnan(values), values, sure.classes()) if sure else values
    else:
        shapes, answers, opens = _answered_shapes(results, question, scene)
        if not len(shapes):
            return
        shapes = grid.project(shapes, results.manifest.crs) if grid.crs else np.array([grid.footprint()])
        # A feature smaller than this would not be seen.
        small = np.sqrt(shapely.area(shapes)) < (east_west := grid.width * grid.transform.a) / 150
        shapes[small] = shapely.buffer(shapes[small], east_west / 200, quad_segs=4)
        size, pairs = (grid.height, grid.width), zip(shapes, range(len(shapes)), strict=True)
        shown = rasterio.features.rasterize(pairs, size, -1, transform=grid.transform, dtype="int32")
        values, is_open = np.append(answers, np.nan)[shown], np.append(opens, False)[shown]
    rgba = _palette(results, question).to_rgba(np.ma.masked_invalid(values))
    rgba[..., 3] *= NUMBER_OPACITY if is_number else OPACITY
    rgba[is_open] = 0
    west, south, east, north = grid.bounds
    axes.imshow(rgba, extent=(west, east, south, north), interpolation="nearest", aspect=axes.get_aspect())


def _draw_points(axes: Any, results: "Results", question: str) -> None:
    shapes, values, is_open = _answered_shapes(results, question)
    points, colours = shapely.point_on_surface(shapes), _palette(results, question).to_rgba(values)
    colours[is_open] = 0
    axes.scatter(shapely.get_x(points), shapely.get_y(points), c=colours, s=30, edgecolors="0.3", linewidths=0.4)
    axes.set(xlabel="longitude", ylabel="latitude")


def _palette(results: "Results", question: str) -> ScalarMappable:
    """From an option's number, or from a value, to its colour."""
    asked = results.questions[question]
    if not asked.number:
        return ScalarMappable(Normalize(-0.5, len(asked.keys) - 0.5), ListedColormap(option_colours(asked) / 255))
    values = of_question(results.table.select(["question", "value"]), question)["value"].drop_null().to_numpy()
    low, high = np.percentile(values, (0, 99.5)) if len(values) else (0, 1)
    low = min(low, asked.number.edges[0])  # Answers that hardly differ should not look far apart.
    return ScalarMappable(Normalize(low, max(high, low + 1e-6 * (abs(low) or 1))), NUMBER_COLOURS)


def _draw_counts(axes: Any, results: "Results", question: str) -> None:
    colours = option_colours(results.questions[question]) / 255
    counts = list(results.counts(question).items())[: len(colours)]
    axes.barh(range(len(counts)), [count for _, count in counts], color=colours, edgecolor="0.3", linewidth=0.4)
    axes.set_yticks(range(len(counts)), [plain(name, 30, 1) for name, _ in counts], fontsize=8)
    axes.set_xlabel("chips")
    axes.invert_yaxis()


def _answered_shapes(results: "Results", question: str, scene: int | None = None) -> tuple[np.ndarray, ...]:
    """Their geometry, their option's number or value, and whether they still wait for a person."""
    asked, rows = results.questions[question], of_question(results.table, question, answered=True)
    rows = rows if scene is None else rows.filter(pc.field("scene") == scene)
    values = rows["value"].to_numpy() if asked.number else option_numbers(rows["answer"], asked)
    is_open = np.zeros(len(rows), bool)
    if rasters.is_judged(results, question):
        sure = rasters.settled(rows, asked)
        values, is_open = sure.argmax(1), np.isnan(sure[:, 0])
    return (
        shapely.from_wkb(rows["geometry"].to_numpy() if results.manifest.crs else [None] * len(rows)),
        values,
        is_open,
    )


def _label(axes: Any, results: "Results", question: str) -> None:
    asked, counts = results.questions[question], results.counts(question)
    remarks = list(results.distinct("calibration", question)) if any(counts.values()) else ["no answers yet"]
    on_a_map = results.manifest.scenes or results.manifest.crs
    if judged := on_a_map and results.policy and rasters.is_judged(results, question):
        remarks.append(f"accepted answers: {results.policy.promise(question)}")
    title = [plain(asked.instructions or question, 55), *(plain(f"({remark})", 62) for remark in remarks)]
    axes.set_title("\n".join(title), fontsize=10)
    if not on_a_map:
        return
    if asked.number:
        bar = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(_palette(results, question), cax=bar, label=plain(asked.number.unit))
        return
    numbers, left = list(counts.values()), []
    if judged:
        _, values, is_open = _answered_shapes(results, question)
        numbers = np.bincount(values[~is_open], minlength=len(asked.keys)).tolist()
        left = [("for an analyst", int(is_open.sum()), "none")]
    entries: list[Any] = list(zip(counts, numbers, option_colours(asked) / 255, strict=False))
    if len(entries) > 12:
        entries = sorted((entry for entry in entries if entry[1]), key=lambda entry: -entry[1])[:20]
    handles = [Patch(facecolor=colour, edgecolor="0.3", linewidth=0.5) for _, _, colour in entries + left]
    labels = [f"{plain(name, 34, 1)} ({count:,})" for name, count, _ in entries + left]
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
