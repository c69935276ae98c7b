"""A tiled run as cloud-optimised GeoTIFFs: the answers with a colour table, and their probabilities."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
import rasterio
from affine import Affine

from eojev.errors import InputError
from eojev.export.colours import option_colours
from eojev.files import file_stem, replacing
from eojev.imagery.grid import Grid
from eojev.options import option_names
from eojev.table import distinct_names, of_question, probability_matrix

if TYPE_CHECKING:
    from eojev.results import Results

NO_ANSWER = 255  # A question has at most 255 options, counted from 0.


@dataclass(frozen=True)
class Cells:
    """One cell for each stride. Where tiles overlap, a cell holds the mean of those that cover its centre."""

    grid: Grid
    probabilities: np.ndarray  # [options, height, width], NaN where there is no answer

    @classmethod
    def of(cls, results: "Results", question: str, scene: int) -> "Cells | None":
        record = results.manifest.scenes[scene]
        assert record.tile
        assert record.stride
        columns = results.table.select(["question", "scene", "row", "col", "probabilities"])
        rows = of_question(columns.filter(pc.field("scene") == scene), question)
        if not len(rows):
            return None
        whole, (across, down) = record.to_grid(), record.stride
        tops, lefts = rows["row"].to_numpy() // down, rows["col"].to_numpy() // across
        top, left = int(tops.min()), int(lefts.min())
        height = min(tops.max() + math.ceil(record.tile[1] / down), math.ceil(whole.height / down)) - top
        width = min(lefts.max() + math.ceil(record.tile[0] / across), math.ceil(whole.width / across)) - left
        matrix = probability_matrix(rows, len(results.questions[question].keys)).astype(np.float32)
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
        return np.where(np.isnan(self.probabilities[0]), NO_ANSWER, self.probabilities.argmax(0)).astype(np.uint8)


def write_rasters(results: "Results", question: str, path: Path) -> list[Path]:
    """With several scenes, each gets its own files, named after it."""
    scenes, asked = results.manifest.scenes, results.questions[question]
    if not (scenes and scenes[0].tile):
        raise InputError("only a run made with --tile is a grid that a raster can hold; use .gpkg or .csv")
    names, written = option_names(asked), []
    for number, stem in enumerate(distinct_names([file_stem(scene.name) for scene in scenes])):
        if (cells := Cells.of(results, question, number)) is None:
            continue
        classes = path if len(scenes) == 1 else path.with_stem(f"{path.stem}.{stem}")
        colours = {value: (*colour, 255) for value, colour in enumerate(option_colours(asked).tolist())}
        tags = {"QUESTION": asked.instructions, "CLASSES": json.dumps(dict(enumerate(names)), ensure_ascii=False)}
        _write_cog(classes, cells.grid, cells.classes()[None], NO_ANSWER, [question], tags, colours)
        probabilities = classes.with_stem(f"{classes.stem}.probabilities")
        _write_cog(probabilities, cells.grid, cells.probabilities, np.nan, names, tags)
        written += [classes, probabilities]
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
