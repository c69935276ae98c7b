"""The base of the sources that cut chips out of scenes."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import shapely

from eojev.errors import InputError
from eojev.imagery.discover import open_product
from eojev.imagery.grid import WGS84, Grid, in_degrees
from eojev.imagery.product import Product
from eojev.imagery.recipes import decide_renderings
from eojev.imagery.scene import Scene
from eojev.sources.base import Ground, Source
from eojev.sources.spec import SourceSpec
from eojev.sources.vectors import Vectors, read_vectors
from eojev.sources.views import views_of
from eojev.task import Task

log = logging.getLogger(__name__)


class SceneSource(Source):
    def __init__(self, spec: SourceSpec, task: Task, locations: Sequence[str], focus: Vectors | None = None) -> None:
        """`focus` is where the chips will be, if not everywhere. Only that part of a scene is sampled."""
        super().__init__(spec, task)
        self.aoi = read_vectors(spec.aoi) if spec.aoi else None
        products = [open_product(location) for location in locations]
        self.views = views_of(spec, task)
        names = spec.names or _distinct_names(products)
        by_name = dict(zip(names, products, strict=True))
        shown = (
            [(by_name[view.source], view) for view in self.views]
            if spec.names
            else [(product, view) for product in products for view in self.views]
        )
        area = _area_to_sample(self.aoi or focus, products)
        renderings = decide_renderings([([product], view.options) for product, view in shown], area)
        scenes = [Scene(product, rendering) for (product, _), rendering in zip(shown, renderings, strict=True)]
        if spec.names:
            _check_same_ground(scenes)
        each = len(self.views)
        self.grounds = [
            Ground(name, tuple(scenes[number * each : (number + 1) * each]))
            for number, name in enumerate([" and ".join(names)] if spec.names else names)
        ]
        self._describe([("" if spec.names else ground.name, ground.views) for ground in self.grounds])
        self._scenes = {name: scene for (name, _), scene in zip(self.renderings, scenes, strict=True)}
        systems = {ground.grid.crs for ground in self.grounds} - {None}
        self.crs = systems.pop() if len(systems) == 1 else WGS84 if systems else None
        for ground in self.grounds:
            if spec.max_cloud is not None and not any(view.cloud_band for view in ground.views):
                raise InputError(f"--max-cloud needs a cloud mask, and {ground.name} has no band SCL or QA_PIXEL")

    def fingerprints(self) -> dict[str, str]:
        prints = {name: scene.fingerprint() for name, scene in self._scenes.items()}
        return prints | ({"area of interest": self.aoi.fingerprint()} if self.aoi else {})

    def _in_output_crs(self, geometry: shapely.Geometry, grid: Grid) -> shapely.Geometry | None:
        if grid.crs is None:
            return None
        return geometry if grid.crs == self.crs else in_degrees(geometry, grid.crs)


def _area_to_sample(focus: Vectors | None, products: Sequence[Product]) -> Grid | None:
    if focus is None:
        return None
    grids = [product.lead.grid for product in products]
    near = [(grid, shapes) for grid in grids if len(shapes := focus.overlapping(grid))]
    if not near:
        raise focus.nothing_overlaps(products[0].name, grids[0])
    if len({grid.bounds for grid, _ in near}) > 1 and len(products) > 2:
        return None
    grid, shapes = near[0]
    # With room around it: a few small features say little about how bright the scene is.
    return grid.cropped_to(shapely.box(*shapely.total_bounds(shapes)).buffer(256 * grid.transform.a).bounds)


def _check_same_ground(scenes: Sequence[Scene]) -> None:
    first = scenes[0]
    for scene in scenes[1:]:
        pair = f"{first.product.name} and {scene.product.name}"
        if first.grid.crs is None or scene.grid.crs is None:
            if first.grid != scene.grid:
                raise InputError(f"{pair} cannot be aligned: they need a CRS each, or no CRS and the same size")
        elif not shapely.make_valid(first.grid.footprint_on(scene.grid)).intersection(scene.grid.footprint()).area:
            raise InputError(f"{pair} do not overlap, so they cannot be views of the same ground")


def _distinct_names(products: Sequence[Product]) -> list[str]:
    stems = [Path(product.name).stem for product in products]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1)]
