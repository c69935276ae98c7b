"""A small picture of each scene, kept with the run so that maps can be drawn without the imagery."""

import io
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from odc.geo.geobox import GeoBox
from PIL import Image, PngImagePlugin

from eojev.imagery import grids
from eojev.imagery.grid_record import GridRecord
from eojev.sources.base import SceneStack, Source
from eojev.store.manifest import Manifest

LONGEST_SIDE = 1200
SCENES_DRAWN, DATES_DRAWN = 4, 12


def scenes_drawn(run: Manifest) -> range:
    return range(min(len(run.scenes), DATES_DRAWN if run.dates else SCENES_DRAWN))


def view_drawn(stack: SceneStack) -> int:
    """Of several, the last that looks like a photo: the later of two dates."""
    return max((view for view, scene in enumerate(stack.scenes) if scene.rendering.looks_like_a_photo), default=0)


@dataclass(frozen=True)
class Backdrop:
    png: bytes = field(repr=False)  # RGBA, with its grid as a text chunk

    @classmethod
    def of(cls, source: Source, scene: int, table: pa.Table) -> "Backdrop":
        """Of the whole scene or, where the chips of `table` were picked by place, of the part that they cover."""
        stack = source.stacks[scene]
        grid = stack.grid
        if source.crs and (source.spec.aoi or source.spec.footprints):
            rows = table.select(["scene", "geometry"]).filter(pc.field("scene") == scene)
            shapes = shapely.from_wkb(rows["geometry"].to_numpy())
            grid = grids.around(grid, grids.placed_on(grid, shapes, source.crs))
        grid = grids.shrunk_to(grid, LONGEST_SIDE)
        shown = stack.scenes[view_drawn(stack)]
        text = PngImagePlugin.PngInfo()
        text.add_text("grid", GridRecord.of(grid).model_dump_json())
        file = io.BytesIO()
        Image.fromarray(shown.read_rgba(grid)).save(file, "png", pnginfo=text, compress_level=3)
        return cls(file.getvalue())

    @property
    def is_whole(self) -> bool:
        try:
            Image.open(io.BytesIO(self.png)).verify()
        except (OSError, SyntaxError):
            return False
        return True

    def decode(self) -> tuple[np.ndarray, GeoBox]:
        with Image.open(io.BytesIO(self.png)) as image:
            return np.array(image), GridRecord.model_validate_json(image.info["grid"]).to_geobox()
