"""One question's answers, drawn over a scene, as points, or as bars."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import rasterio.features
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from odc.geo.geobox import GeoBox

from eojev.export.cells import TiledRows, numbers, probabilities, settled, top_option
from eojev.export.colours import NUMBER_COLOURS, number_limits, option_colours
from eojev.export.figures import plain
from eojev.export.map_axes import show_over_imagery
from eojev.imagery import grids
from eojev.overlays.view import RunView
from eojev.store.table import of_question, option_numbers
from eojev.tasks.questions import TaskQuestion

DRAWN_COLUMNS = ("question", "answer", "value", "label", "accepted", "scene", "geometry")
OPACITY = 0.62
NUMBER_OPACITY = 1.0  # Imagery that shows through would falsify a colour bar.


@dataclass(frozen=True)
class AnswerLayer:
    view: RunView
    name: str

    @property
    def question(self) -> TaskQuestion:
        return self.view.questions[self.name]

    @cached_property
    def answered(self) -> pa.Table:
        table = self.view.table
        drawn = [name for name in table.column_names if name in DRAWN_COLUMNS]
        return of_question(table.select(drawn), self.name, answered=True)

    @cached_property
    def palette(self) -> ScalarMappable:
        """From an option's number, or from a value, to its colour."""
        quantity = self.question.number
        if quantity is None:
            colours = option_colours(self.question) / 255
            return ScalarMappable(Normalize(-0.5, len(colours) - 0.5), ListedColormap(colours))
        values = self.answered["value"].drop_null().to_numpy()
        return ScalarMappable(Normalize(*number_limits(values, quantity)), NUMBER_COLOURS)

    def shown_values(self, rows: pa.Table) -> np.ndarray:
        """For each answered row, its value or its option's number. NaN for one that still waits for a person."""
        if self.question.number:
            return rows["value"].to_numpy()
        if not self.view.is_judged(self.name):
            return option_numbers(rows["answer"], self.question).astype(float)
        return top_option(settled(rows, self.question))

    @property
    def opacity(self) -> float:
        return NUMBER_OPACITY if self.question.number else OPACITY

    def over_scene(self, scene: int, backdrop_grid: GeoBox) -> tuple[np.ndarray, GeoBox] | None:
        """The shown values as a raster, with its grid. None where the scene has no answers."""
        return self._tiles(scene) if self.view.manifest.tile else self._footprints(scene, backdrop_grid)

    def draw_over_scene(self, axes: Axes, scene: int, backdrop_grid: GeoBox) -> None:
        drawn = self.over_scene(scene, backdrop_grid)
        if drawn is None:
            return
        values, grid = drawn
        rgba = self.palette.to_rgba(np.ma.masked_invalid(values))
        rgba[..., 3] *= self.opacity
        show_over_imagery(axes, rgba, grid)

    def draw_points(self, axes: Axes) -> None:
        points = shapely.point_on_surface(shapely.from_wkb(self.answered["geometry"].to_numpy()))
        colours = self.palette.to_rgba(np.ma.masked_invalid(self.shown_values(self.answered)))
        axes.scatter(shapely.get_x(points), shapely.get_y(points), c=colours, s=30, edgecolors="0.3", linewidths=0.4)
        axes.set(xlabel="longitude", ylabel="latitude")

    def draw_bars(self, axes: Axes) -> None:
        colours = option_colours(self.question) / 255
        counts = list(self.view.counts(self.name).items())[: len(colours)]
        axes.barh(range(len(counts)), [count for _, count in counts], color=colours, edgecolor="0.3", linewidth=0.4)
        axes.set_yticks(range(len(counts)), [plain(option, 30, 1) for option, _ in counts], fontsize=8)
        axes.set_xlabel("chips")
        axes.invert_yaxis()

    def _tiles(self, scene: int) -> tuple[np.ndarray, GeoBox] | None:
        rows = TiledRows.of(self.view, self.name, scene)
        if rows is None:
            return None
        if self.question.number:
            cells = rows.cells(numbers)
            return cells.values[0], cells.grid
        cells = rows.cells(probabilities)
        shown = rows.cells(settled) if self.view.is_judged(self.name) else cells
        return np.where(cells.is_empty | shown.is_empty, np.nan, shown.classes()), cells.grid

    def _footprints(self, scene: int, grid: GeoBox) -> tuple[np.ndarray, GeoBox] | None:
        rows = self.answered.filter(pc.field("scene") == scene)
        if not len(rows):
            return None
        if grid.crs and self.view.manifest.crs:
            shapes = grids.placed_on(grid, shapely.from_wkb(rows["geometry"].to_numpy()), self.view.manifest.crs)
        else:
            shapes = np.array([grids.outline(grid)])
        map_width = grid.boundingbox.span_x
        is_too_small_to_see = np.sqrt(shapely.area(shapes)) < map_width / 150
        shapes[is_too_small_to_see] = shapely.buffer(shapes[is_too_small_to_see], map_width / 200, quad_segs=4)
        numbered = [(shape, number) for number, shape in enumerate(shapes)]
        row_at = rasterio.features.rasterize(numbered, grid.shape.yx, -1, transform=grid.transform, dtype="int32")
        return np.append(self.shown_values(rows), np.nan)[row_at], grid
