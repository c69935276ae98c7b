"""A tiled run as cloud-optimised GeoTIFFs: the answers with a colour table, and their probabilities."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.core.names import distinct_names, file_stem
from eojev.core.progress import progress
from eojev.export.cells import NO_ANSWER, NUMBER_BANDS, TiledRows, numbers, probabilities, settled
from eojev.export.colours import option_colours
from eojev.imagery.projection import for_gdal
from eojev.overlays.view import RunView
from eojev.tasks.options import option_names

log = logging.getLogger(__name__)


def write_rasters(view: RunView, path: Path) -> list[Path]:
    """Of the first question. With several scenes, each gets its own files, named after it."""
    if not view.manifest.tile:
        raise InputError("only a run made with --tile is a grid that a raster can hold; use .gpkg or .csv")
    name, *others = view.questions
    if others:
        log.warning("A raster holds one question. This is %r; --question picks another.", name)
    stems = distinct_names(file_stem(scene.name) for scene in view.manifest.scenes)
    written = []
    for scene, stem in enumerate(progress(stems, "Writing rasters", delay=2)):
        if rows := TiledRows.of(view, name, scene):
            written += _write_scene(view, name, rows, path if len(stems) == 1 else _beside(path, stem))
    return written


def _write_scene(view: RunView, name: str, rows: TiledRows, path: Path) -> list[Path]:
    question = view.questions[name]
    options, colours = option_names(question), option_colours(question)
    spread = rows.cells(probabilities)
    grid = spread.grid
    tags = {"QUESTION": question.instructions}
    if question.number:
        calibration = " and ".join(view.distinct("calibration", name))
        tags |= {"UNIT": question.number.unit, "CALIBRATION": calibration}
        write_cog(path, grid, rows.cells(numbers).values, [f"{band} ({calibration})" for band in NUMBER_BANDS], tags)
    else:
        tags["CLASSES"] = json.dumps(dict(enumerate(options)), ensure_ascii=False)
        write_cog(path, grid, spread.classes()[None], [name], tags, colours)
    probabilities_file, accepted_file = _beside(path, "probabilities"), _beside(path, "accepted")
    write_cog(probabilities_file, grid, spread.values, options, tags)
    if view.is_judged(name):
        tags["POLICY"] = view.promise(name)
        write_cog(accepted_file, grid, rows.cells(settled).classes()[None], [name], tags, colours)
        return [path, probabilities_file, accepted_file]
    return [path, probabilities_file]


def write_cog(
    path: Path,
    grid: GeoBox,
    bands: np.ndarray,
    names: Sequence[str],
    tags: Mapping[str, str],
    colours: np.ndarray | None = None,
) -> None:
    """With `colours`, one for each class, the one band holds classes."""
    profile = {
        "driver": "COG",
        "crs": for_gdal(grid.crs),
        "transform": grid.transform,
        "width": grid.width,
        "height": grid.height,
        "count": len(bands),
        "dtype": bands.dtype,
        "nodata": np.nan if colours is None else NO_ANSWER,
        "compress": "deflate",
        # The default overviews blend class numbers into classes that nobody answered.
        "overview_resampling": "average" if colours is None else "mode",
    }
    # In memory first, since GDAL does not report a disk that fills while it closes a file.
    with rasterio.MemoryFile() as memory:
        with memory.open(**profile) as cog:
            cog.write(bands)
            cog.descriptions = names
            cog.update_tags(**tags)
            if colours is not None:
                cog.write_colormap(1, {value: (*colour, 255) for value, colour in enumerate(colours.tolist())})
        path.write_bytes(memory.getbuffer())


def _beside(path: Path, ending: str) -> Path:
    return path.with_stem(f"{path.stem}.{ending}")
