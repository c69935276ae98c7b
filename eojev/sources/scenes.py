"""The base of the sources that cut chips out of scenes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.core.progress import progress
from eojev.imagery import grids
from eojev.imagery.product import Product
from eojev.imagery.projection import WGS84, in_degrees
from eojev.imagery.recipes import scenes_of
from eojev.imagery.scene import Scene
from eojev.sources.base import SceneStack, Source
from eojev.sources.inputs import open_input
from eojev.sources.listing import list_images
from eojev.sources.overlaps import Extent, Overlaps
from eojev.sources.spec import SourceSpec
from eojev.sources.vector_files import read_vectors
from eojev.sources.vectors import Vectors
from eojev.sources.viewer import Viewer
from eojev.sources.views import View, views_of
from eojev.tasks.task import Task

# A few small footprints say little about how bright a scene is.
PIXELS_SAMPLED_AROUND = 256


class SceneSource(Source):
    def __init__(self, spec: SourceSpec, task: Task, focus: Vectors | None = None) -> None:
        """`focus` is where the chips will be, if not everywhere. Only that part of a scene is sampled."""
        super().__init__(spec, task)
        inputs = spec.inputs if spec.names else list_images(spec.inputs).values()
        self.aoi = read_vectors(spec.aoi) if spec.aoi else None
        products = [open_input(each) for each in progress(inputs, "Opening scenes", delay=2)]
        views = views_of(spec, task)
        area = _area_to_sample(self.aoi or focus, products)
        if spec.names:
            self.stacks = [_stack_of_named(dict(zip(spec.names, products, strict=True)), views, area)]
            self.viewer = Viewer(spec, views, {"": self.stacks[0].scenes})
        else:
            self.stacks = _stack_of_each(products, views, area)
            self.viewer = Viewer(spec, views, {stack.name: stack.scenes for stack in self.stacks})
        self.crs = _shared_crs(self.stacks)
        self.overlaps = Overlaps([Extent(stack.name, stack.grid, stack.dates) for stack in self.stacks])
        for stack in self.stacks:
            if spec.max_cloud is not None and not any(scene.cloud_band for scene in stack.scenes):
                raise InputError(f"--max-cloud needs a cloud mask, and {stack.name} has no band SCL, QA_PIXEL or Fmask")

    def _scenes_by_title(self) -> dict[str, Scene]:
        titles = [title for title, _ in self.viewer.renderings]
        scenes = [scene for stack in self.stacks for scene in stack.scenes]
        return dict(zip(titles, scenes, strict=True))

    def _files(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for title, scene in self._scenes_by_title().items():
            by_band = scene.files()
            found |= {f"{title} {band}" if len(by_band) > 1 else title: files for band, files in by_band.items()}
        return found

    def _fingerprints(self) -> dict[str, str]:
        found = {title: scene.fingerprint for title, scene in self._scenes_by_title().items()}
        if self.aoi:
            found["area of interest"] = self.aoi.fingerprint()
        return found

    def _geometry_of(self, grid: GeoBox) -> shapely.Geometry | None:
        """Its outline in the CRS of the results."""
        if grid.crs is None:
            return None
        outline = grids.outline(grid)
        return outline if grid.crs == self.crs else in_degrees(outline, grid.crs)


def _stack_of_named(products: dict[str, Product], views: Sequence[View], area: GeoBox | None) -> SceneStack:
    scenes = scenes_of([products[view.source] for view in views], [view.options for view in views], area)
    for scene in scenes[1:]:
        _check_same_ground(scenes[0], scene)
    return SceneStack(" and ".join(products), tuple(scenes))


def _stack_of_each(products: Sequence[Product], views: Sequence[View], area: GeoBox | None) -> list[SceneStack]:
    shown = [product for product in products for _ in views]
    options = [view.options for _ in products for view in views]
    scenes = iter(scenes_of(shown, options, area))
    return [SceneStack(name, tuple(next(scenes) for _ in views)) for name in _scene_names(products)]


def _scene_names(products: Sequence[Product]) -> list[str]:
    stems = [Path(product.name).stem for product in products]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1)]


def _shared_crs(stacks: Sequence[SceneStack]) -> CRS | None:
    """Degrees, where the scenes have several."""
    systems = {str(stack.grid.crs) for stack in stacks if stack.grid.crs}
    if len(systems) > 1:
        return WGS84
    return CRS(systems.pop()) if systems else None


def _area_to_sample(focus: Vectors | None, products: Sequence[Product]) -> GeoBox | None:
    if focus is None:
        return None
    near = []  # each product that has any of the focus, with the bounds of that
    for product in products:
        _, shapes = focus.clipped_to(product.lead.grid)
        if len(shapes):
            near.append((product.lead.grid, shapely.total_bounds(shapes)))
    if not near:
        raise focus.nothing_overlaps(products[0].name, products[0].lead.grid)
    extents = {tuple(grid.boundingbox) for grid, _ in near}
    if len(extents) > 1 and len(products) > 2:
        return None
    grid, bounds = near[0]
    return grids.cropped_to(grid, shapely.box(*bounds).buffer(PIXELS_SAMPLED_AROUND * grid.transform.a).bounds)


def _check_same_ground(first: Scene, other: Scene) -> None:
    pair = f"{first.product.name} and {other.product.name}"
    if first.grid.crs is None or other.grid.crs is None:
        if first.grid != other.grid:
            raise InputError(f"{pair} cannot be aligned: they need a CRS each, or no CRS and the same size")
        return
    outline = shapely.make_valid(grids.outline_on(first.grid, other.grid))
    if not outline.intersection(grids.outline(other.grid)).area:
        raise InputError(f"{pair} do not overlap, so they cannot be views of the same ground")
