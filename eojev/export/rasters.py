"""A tiled run as cloud-optimised GeoTIFFs: the answers with a colour table, and their probabilities."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import rasterio
from affine import Affine

from eojev.errors import InputError
from eojev.export.colours import option_colours
from eojev.files import file_stem, replacing
from eojev.imagery.grid import Grid
from eojev.options import option_names
from eojev.questions import TaskQuestion
from eojev.table import distinct_names, of_question, option_numbers, probability_matrix

if TYPE_CHECKING:
    from eojev.results import Results

NO_ANSWER = 255  # A question has at most 255 options, counted from 0.
NUMBER_BANDS = ("value", "median", "low", "high")


@dataclass(frozen=True)
class Cells:
    """One cell for each stride. Where tiles overlap, a cell holds the mean of those that cover its centre."""

    grid: Grid
    values: np.ndarray  # [bands, height, width], NaN where there is no answer

    @classmethod
    def of(cls, results: "Results", question: str, scene: int, bands: "Bands") -> "Cells | None":
        record = results.manifest.scenes[scene]
        assert record.tile
        assert record.stride
        rows = of_question(results.table.drop_columns(["id", "geometry"] if results.manifest.crs else []), question)
        rows = rows if len(results.manifest.scenes) == 1 else rows.filter(pc.field("scene") == scene)
        if not len(rows):
            return None
        whole, (across, down) = record.to_grid(), record.stride
        tops, lefts = rows["row"].to_numpy() // down, rows["col"].to_numpy() // across
        top, left = int(tops.min()), int(lefts.min())
        height = min(tops.max() + math.ceil(record.tile[1] / down), math.ceil(whole.height / down)) - top
        width = min(lefts.max() + math.ceil(record.tile[0] / across), math.ceil(whole.width / across)) - left
        matrix = bands(rows, results.questions[question]).astype(np.float32)
        answered = ~np.isnan(matrix[:, 0])
        sums, counts = np.zeros((height, width, matrix.shape[1]), np.float32), np.zeros((height, width, 1), np.float32)
        for ys, covers_y in _cells_covered(tops, down, record.tile[1], whole.height):
            for xs, covers_x in _cells_covered(lefts, across, record.tile[0], whole.width):
                hit = answered & covers_y & covers_x
                sums[ys[hit] - top, xs[hit] - left] += matrix[hit]
                counts[ys[hit] - top, xs[hit] - left] += 1
        transform = whole.transform @ Affine.scale(across, down) @ Affine.translation(left, top)
        sums /= np.where(counts > 0, counts, np.nan)
        return cls(Grid(whole.crs, transform, int(width), int(height)), sums.transpose(2, 0, 1))

    def classes(self) -> np.ndarray:
        return np.where(np.isnan(self.values[0]), NO_ANSWER, self.values.argmax(0)).astype(np.uint8)


Bands = Callable[[pa.Table, TaskQuestion], np.ndarray]  # [rows, bands], with NaN for a row that has nothing to show


def probabilities(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    return probability_matrix(rows, len(question.keys))


def numbers(rows: pa.Table, _: TaskQuestion) -> np.ndarray:
    return np.column_stack([rows[name].to_numpy() for name in NUMBER_BANDS])


def settled(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    """A person's label where there is one, else an accepted answer, as a row of zeros with a one."""
    accepted = pc.if_else(rows["accepted"], rows["answer"], None)
    options = option_numbers(pc.coalesce(rows["label"], accepted), question)
    return np.where(options[:, None] < 0, np.nan, options[:, None] == np.arange(len(question.keys)))


def is_judged(results: "Results", question: str) -> bool:
    return bool(results.policy and question in results.policy.rules and not results.questions[question].number)


def write_rasters(results: "Results", question: str, path: Path) -> list[Path]:
    """With several scenes, each gets its own files, named after it."""
    scenes, asked = results.manifest.scenes, results.questions[question]
    if not (scenes and scenes[0].tile):
        raise InputError("only a run made with --tile is a grid that a raster can hold; use .gpkg or .csv")
    names, written = option_names(asked), []
    colours = {value: (*colour, 255) for value, colour in enumerate(option_colours(asked).tolist())}
    tags = {"QUESTION": asked.instructions, "CLASSES": json.dumps(dict(enumerate(names)), ensure_ascii=False)}
    calibration = " and ".join(results.distinct("calibration", question))
    for number, stem in enumerate(distinct_names([file_stem(scene.name) for scene in scenes])):
        if (cells := Cells.of(results, question, number, probabilities)) is None:
            continue
        main = path if len(scenes) == 1 else path.with_stem(f"{path.stem}.{stem}")
        spread, accepted = (main.with_stem(f"{main.stem}.{kind}") for kind in ("probabilities", "accepted"))
        if asked.number and (values := Cells.of(results, question, number, numbers)):
            tags = {"QUESTION": asked.instructions, "UNIT": asked.number.unit, "CALIBRATION": calibration}
            _write_cog(main, cells.grid, values.values, np.nan, [f"{b} ({calibration})" for b in NUMBER_BANDS], tags)
        else:
            _write_cog(main, cells.grid, cells.classes()[None], NO_ANSWER, [question], tags, colours)
        _write_cog(spread, cells.grid, cells.values, np.nan, names, tags)
        written += [main, spread]
        if results.policy and is_judged(results, question) and (sure := Cells.of(results, question, number, settled)):
            promise = {"POLICY": results.policy.promise(question)}
            _write_cog(accepted, cells.grid, sure.classes()[None], NO_ANSWER, [question], tags | promise, colours)
            written.append(accepted)
        elif path.parent == results.path:
            accepted.unlink(missing_ok=True)  # of an earlier policy
    return written


def _cells_covered(first: np.ndarray, stride: int, tile: int, extent: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Along one axis: each cell that the tiles starting at `first` may reach, and which of them cover its centre."""
    reached = []
    for step in range(math.ceil(tile / stride)):
        start = (first + step) * stride
        centre = (start + np.minimum(start + stride, extent)) / 2  # of the part inside the scene
        reached.append((first + step, (start < extent) & (centre <= first * stride + tile)))
    return reached


def _write_cog(
    path: Path,
    grid: Grid,
    bands: np.ndarray,
    nodata: float,
    names: list[str],
    tags: dict[str, str],
    colours: Any = None,
) -> None:
    profile = {"width": grid.width, "height": grid.height, "count": len(bands), "dtype": bands.dtype, "nodata": nodata}
    # The default overviews blend class numbers into classes that nobody answered.
    options = {"compress": "deflate", "overview_resampling": "mode" if colours else "average"}
    with (
        replacing(path) as partial,
        rasterio.open(partial, "w", driver="COG", crs=grid.crs, transform=grid.transform, **profile, **options) as cog,
    ):
        cog.write(bands)
        cog.descriptions = names
        cog.update_tags(**tags)
        if colours:
            cog.write_colormap(1, colours)
