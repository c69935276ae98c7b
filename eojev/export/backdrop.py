"""A small picture of each scene, kept with the run so that maps can be drawn without the imagery."""

import json
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from PIL import Image, PngImagePlugin

from d3_runtime import ImageError
from eojev.files import replacing
from eojev.imagery.grid import Grid
from eojev.imagery.scene import Scene
from eojev.jobs.folder import RunFolder
from eojev.sources import Source

log = logging.getLogger(__name__)

SIDE = 1200
SCENES_DRAWN = 4


def save_backdrops(folder: RunFolder, source: Source, table: pa.Table) -> None:
    for number, ground in enumerate(source.grounds[:SCENES_DRAWN]):
        if _path(folder, number).exists():
            continue
        grid = ground.grid
        if source.crs and (source.spec.aoi or source.spec.features):
            blobs = table.select(["scene", "geometry"]).filter(pc.field("scene") == number)["geometry"].to_numpy()
            grid = around(grid, grid.project(shapely.from_wkb(blobs), source.crs))
        grid = grid.shrunk_to(SIDE)
        try:
            rgb, valid = next((view for view in ground.views[::-1] if _is_natural(view)), ground.views[0]).read(grid)
        except ImageError as error:
            log.warning("The map has no imagery behind it: %s", error)
            continue
        place = PngImagePlugin.PngInfo()
        place.add_text("grid", json.dumps(grid.to_json()))
        with replacing(_path(folder, number)) as partial:
            Image.fromarray(np.dstack([rgb, valid * np.uint8(255)])).save(partial, pnginfo=place, compress_level=3)


def load_backdrop(folder: RunFolder, scene: int) -> tuple[np.ndarray, Grid] | None:
    if not _path(folder, scene).exists():
        return None
    with Image.open(_path(folder, scene)) as image:
        return np.array(image), Grid.from_json(json.loads(image.info["grid"]))


def around(grid: Grid, geometries: np.ndarray) -> Grid:
    """The part of `grid` that shows `geometries` with some room."""
    bounds = shapely.total_bounds(geometries)
    if not np.isfinite(bounds).all():
        return grid
    room = max(0.05 * max(bounds[2:] - bounds[:2]), 32 * grid.transform.a)
    return grid.cropped_to(bounds + room * np.array([-1, -1, 1, 1]))


def _is_natural(view: Scene) -> bool:
    """Of several views, the map shows the last that looks like a photo: the later of two dates."""
    return not (view.rendering.is_radar or view.rendering.false_colour)


def _path(folder: RunFolder, scene: int) -> Path:
    return folder.parts / f"backdrop-{scene}.png"
