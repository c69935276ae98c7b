"""The rows of a tiled run as the cells of a raster."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from affine import Affine
from odc.geo.geobox import GeoBox

from eojev.overlays.view import RunView
from eojev.store.table import of_question, option_numbers, probability_matrix
from eojev.tasks.questions import TaskQuestion

NO_ANSWER = 255  # A question has at most 255 options, counted from 0.
NUMBER_BANDS = ("value", "median", "low", "high")

Bands = Callable[[pa.Table, TaskQuestion], np.ndarray]  # [rows, bands], with NaN for a row that has nothing to show


def probabilities(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    return probability_matrix(rows, len(question.keys))


def numbers(rows: pa.Table, _: TaskQuestion) -> np.ndarray:
    return np.column_stack([rows[name].to_numpy() for name in NUMBER_BANDS])


def settled(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    """A person's label where there is one, else an accepted answer, as a row of zeros with a one."""
    accepted = pc.if_else(rows["accepted"], rows["answer"], None)
    option = option_numbers(pc.coalesce(rows["label"], accepted), question)[:, None]
    return np.where(option < 0, np.nan, option == np.arange(len(question.keys)))


def top_option(spread: np.ndarray) -> np.ndarray:
    """Its number, along the second axis. NaN where there is nothing to show."""
    return np.where(np.isnan(spread[:, 0]), np.nan, spread.argmax(1))


@dataclass(frozen=True)
class Cells:
    """One cell for each stride. Where tiles overlap, a cell holds the mean of those that cover its centre."""

    grid: GeoBox
    values: np.ndarray  # [bands, height, width], NaN where there is no answer

    @property
    def is_empty(self) -> np.ndarray:
        return np.isnan(self.values[0])

    def classes(self) -> np.ndarray:
        return np.where(self.is_empty, NO_ANSWER, self.values.argmax(0)).astype(np.uint8)


@dataclass(frozen=True)
class _Axis:
    """The tiles of a scene, across or down. All sizes are in pixels."""

    first_cells: np.ndarray  # of each tile
    tile: int
    stride: int
    extent: int

    @property
    def start(self) -> int:
        return int(self.first_cells.min())

    @property
    def size(self) -> int:
        """The cells from the first that has a tile to the last."""
        end = min(self.first_cells.max() + math.ceil(self.tile / self.stride), math.ceil(self.extent / self.stride))
        return int(end) - self.start

    def reached(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each tile's first cell, then its second and so on, and whether the tile covers that cell's centre."""
        tile_ends = self.first_cells * self.stride + self.tile
        for step in range(math.ceil(self.tile / self.stride)):
            cells = self.first_cells + step
            starts = cells * self.stride
            centres = (starts + np.minimum(starts + self.stride, self.extent)) / 2  # of the part inside the scene
            yield cells - self.start, (starts < self.extent) & (centres <= tile_ends)


@dataclass(frozen=True)
class TiledRows:
    """Those of one question on one scene."""

    rows: pa.Table
    question: TaskQuestion
    scene_grid: GeoBox
    across: _Axis
    down: _Axis

    @classmethod
    def of(cls, view: RunView, question: str, scene: int) -> "TiledRows | None":
        """None if there are none."""
        record = view.manifest.scenes[scene]
        assert record.tile and record.stride
        large_and_unused = [name for name in ("id", "geometry") if name in view.table.column_names]
        rows = view.table.drop_columns(large_and_unused)
        if len(view.manifest.scenes) > 1:
            rows = rows.filter(pc.field("scene") == scene)
        rows = of_question(rows, question)
        if not len(rows):
            return None
        grid = record.grid.to_geobox()
        across = _Axis(rows["col"].to_numpy() // record.stride[0], record.tile[0], record.stride[0], grid.width)
        down = _Axis(rows["row"].to_numpy() // record.stride[1], record.tile[1], record.stride[1], grid.height)
        return cls(rows, view.questions[question], grid, across, down)

    @property
    def grid(self) -> GeoBox:
        """That of its cells."""
        across, down = self.across, self.down
        to_pixels = Affine.scale(across.stride, down.stride) @ Affine.translation(across.start, down.start)
        return GeoBox((down.size, across.size), self.scene_grid.transform @ to_pixels, self.scene_grid.crs)

    def cells(self, bands: Bands) -> Cells:
        across, down = self.across, self.down
        values = bands(self.rows, self.question).astype(np.float32)
        has_values = ~np.isnan(values[:, 0])
        sums = np.zeros((down.size, across.size, values.shape[1]), np.float32)
        counts = np.zeros((down.size, across.size, 1), np.float32)
        for ys, covers_y in down.reached():
            for xs, covers_x in across.reached():
                hit = has_values & covers_y & covers_x
                sums[ys[hit], xs[hit]] += values[hit]
                counts[ys[hit], xs[hit]] += 1
        sums /= np.where(counts > 0, counts, np.nan)
        return Cells(self.grid, sums.transpose(2, 0, 1))
