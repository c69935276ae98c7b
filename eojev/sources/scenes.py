"""The base of the sources that cut chips out of scenes."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.core.errors import InputError
from eojev.core.progress import progress
from eojev.imagery import grids
from eojev.imagery.offset import check_one_offset
from eojev.imagery.product import Product
from eojev.imagery.projection import WGS84, in_degrees
from eojev.imagery.scene import Scene
from eojev.sources.attributes import DATE, EARLIER_DATE
from eojev.sources.base import SceneStack, Source
from eojev.sources.inputs import InMemory, Input, open_input
from eojev.sources.listing import list_images
from eojev.sources.overlaps import Extent, Overlaps
from eojev.sources.pairs import pairs_of
from eojev.sources.spec import SourceSpec
from eojev.sources.stacks import is_a_series, series_of, stack_of_each, stacks_of_named
from eojev.sources.vector_files import read_vectors
from eojev.sources.vector_objects import vectors_of
from eojev.sources.vectors import Vectors
from eojev.sources.viewer import Viewer
from eojev.sources.views import UNNAMED, View, check_order, check_two_pictures, pair_of, views_of, wants_pairs
from eojev.tasks.task import Task

# A few small footprints say little about how bright a scene is.
PIXELS_SAMPLED_AROUND = 256


class SceneSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        by_source = _products_by_source(spec)
        products = [product for own in by_source.values() for product in own]
        self.aoi = _opened(spec.aoi, products[0])
        self.footprints = _opened(spec.footprints, products[0])
        area = _area_to_sample(self.aoi or self.footprints, products)
        if spec.names:
            views = views_of(spec, task)
            self.stacks = stacks_of_named(by_source, views, area, are_whole=not spec.cuts_chips)
        else:
            views, self.stacks = self._unnamed(products, area)
        check_two_pictures(spec, task, len(views))
        names = [""] if spec.names and len(self.stacks) == 1 else [stack.name for stack in self.stacks]
        examples = {name: stack.scenes for name, stack in zip(names, self.stacks, strict=True)}
        self.viewer = Viewer(spec, task, views, examples)
        self.crs = _shared_crs(self.stacks)
        self.overlaps = Overlaps([stack.extent for stack in self.stacks])
        for stack in self.stacks:
            self._check(stack)
        if self.is_a_series:
            self._check_offsets(views, area)

    @property
    def is_a_series(self) -> bool:
        return self.stacks[0].date is not None

    def _unnamed(self, products: Sequence[Product], area: GeoBox | None) -> tuple[list[View], list[SceneStack]]:
        spec, task = self.spec, self.task
        if wants_pairs(spec, task) and len(products) > 1:
            earlier, later = pair_of(task)
            views = views_of(spec, task, [earlier, later])
            series = self._series_of(stack_of_each(products, views, area))
            if pairs := pairs_of(series, [view.source == earlier for view in views], area):
                return views, pairs
        if spec.pairs:
            raise InputError(
                "--pairs needs two dates or more of one ground. Put each file's date in its name, such as "
                "a_20230601.tif, or name two (before=a.tif after=b.tif)"
            )
        views = views_of(spec, task)
        stacks = stack_of_each(products, views, area)
        return views, self._series_of(stacks) or stacks

    def _series_of(self, stacks: Sequence[SceneStack]) -> list[SceneStack]:
        """From a stack for each scene. Empty unless they are several dates."""
        goes_through_time = self.spec.aligns_dates and (self.spec.is_a_time_axis or is_a_series(stacks))
        return series_of(stacks) if goes_through_time else []

    def _check_offsets(self, views: Sequence[View], area: GeoBox | None) -> None:
        for number, view in enumerate(views):
            if view.options.offset is not None:
                check_one_offset([stack.scenes[number].product for stack in self.stacks], view.options.offset, area)

    def _check(self, stack: SceneStack) -> None:
        if self.spec.max_cloud is not None and not any(scene.cloud_band for scene in stack.scenes):
            raise InputError(f"--max-cloud needs a cloud mask, and {stack.name} has no band SCL, QA_PIXEL or Fmask")
        check_order(self.task, stack.scenes)

    def _dates_of(self, stacks: np.ndarray) -> pa.Table:
        """The attributes of a run through time, for chips that lie in these stacks."""
        columns = {DATE: [stack.date for stack in self.stacks]}
        if self.stacks[0].earlier_date:
            columns[EARLIER_DATE] = [stack.earlier_date for stack in self.stacks]
        return pa.table(columns).take(stacks)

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


def holds_several_dates(spec: SourceSpec) -> bool:
    """Of one ground, as far as the headers of unnamed inputs say."""
    with contextlib.suppress(ImageError):  # The chip of a file that is broken will say so.
        products = _products_by_source(spec)[UNNAMED]
        extents = [Extent(Path(each.name).stem, each.lead.grid, (each.date,)) for each in products]
        return Overlaps(extents).has_two_dates()
    return False


def _products_by_source(spec: SourceSpec) -> dict[str, list[Product]]:
    inputs = defaultdict(list)
    for name, given in zip(spec.names or [UNNAMED] * len(spec.inputs), spec.inputs, strict=True):
        inputs[name].append(given)
    return {
        name: [open_input(each) for each in progress(list_images(own).values(), "Opening scenes", delay=2)]
        for name, own in inputs.items()
    }


def _opened(geometry: Input | None, imagery: Product) -> Vectors | None:
    if not isinstance(geometry, InMemory):
        return read_vectors(geometry) if geometry else None
    if isinstance(geometry.content, Vectors):
        return geometry.content
    crs = imagery.lead.grid.crs
    if crs is None:
        raise InputError(f"{geometry.name} cannot be laid over imagery that has no CRS")
    return vectors_of(geometry.content, geometry.name, crs)


def _shared_crs(stacks: Sequence[SceneStack]) -> CRS | None:
    """Degrees, where the scenes have several."""
    systems = {str(stack.grid.crs) for stack in stacks if stack.grid.crs}
    if len(systems) > 1:
        return WGS84
    return CRS(systems.pop()) if systems else None


def _area_to_sample(focus: Vectors | None, products: Sequence[Product]) -> GeoBox | None:
    """`focus` is where the chips will be, if not everywhere."""
    if focus is None:
        return None
    near = []  # each grid that has any of the focus, with the bounds of that
    for grid in dict.fromkeys(product.lead.grid for product in products):
        _, shapes = focus.clipped_to(grid)
        if len(shapes):
            near.append((grid, shapely.total_bounds(shapes)))
    if not near:
        raise focus.nothing_overlaps(products[0].name, products[0].lead.grid)
    extents = {tuple(grid.boundingbox) for grid, _ in near}
    if len(extents) > 1 and len(products) > 2:
        return None
    grid, bounds = near[0]
    return grids.cropped_to(grid, shapely.box(*bounds).buffer(PIXELS_SAMPLED_AROUND * grid.transform.a).bounds)
