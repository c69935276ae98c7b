"""One chip around each footprint of a vector file."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import rasterio.features
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.core.progress import progress
from eojev.imagery import grids
from eojev.imagery.projection import WGS84, densified, in_degrees
from eojev.sources.base import SceneStack
from eojev.sources.chip import Chip
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import Length, SourceSpec
from eojev.sources.vector_files import read_vectors
from eojev.sources.viewer import Look
from eojev.tasks.options import OptionMatcher, is_export, loosely
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

SMALLEST_CHIP = Length(64, in_metres=False)
CONTEXT_SHARE = 0.25  # of the footprint's size, on each side
LARGEST_SIDE = 1280  # The model would shrink anything larger.


class FootprintSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        assert spec.footprints is not None
        self._vectors = read_vectors(spec.footprints)
        super().__init__(spec, task, focus=self._vectors)
        self.overlaps.refuse_two_dates(
            "A feature gets one chip, so name them to show both (pre=a.tif post=b.tif), or run each into its own folder"
        )
        self._pairs = self._footprints_and_scenes()
        self._kept = self._in_the_area_of_interest()
        self._ids = self._vectors.ids()
        self.attributes = self._vectors.attributes.take(self._kept)
        self._labels = _labels_in(self.attributes, task)

    def __len__(self) -> int:
        return len(self._kept)

    def outline(self, index: int) -> Chip:
        footprint = self._kept[index]
        labels = {name: keys[index] for name, keys in self._labels.items() if index in keys}
        chip = replace(self._new_chip(index, self._ids[footprint]), labels=labels)
        if self._vectors.geometries[footprint] is None:
            return chip.without_data("the feature has no geometry")
        scenes = self._scenes_under(footprint)
        chip = replace(chip, geometry=self._geometry_of_footprint(footprint, is_outside=not scenes))
        return replace(chip, scene=scenes[0]) if scenes else chip.without_data("outside the imagery")

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        if chip.scene is None:
            return chip
        footprint = self._kept[chip.index]
        scene = self._best_scene(footprint)
        stack = self.stacks[scene]
        is_placed_already = stack.grid.crs == self.stacks[0].grid.crs == self.crs
        shape = chip.geometry if is_placed_already else self._vectors.whole_on(stack.grid, footprint)
        if shape is None:
            return chip.without_data("the feature is too large for the imagery's CRS")
        grid = self._grid_around(shape, stack.grid)
        under = _pixels_under(shape, grid)
        look = Look.at(stack.scenes, grid)
        chip = self.viewer.show(replace(chip, scene=scene), look, band_statistics)
        if not look.valid[under].any():
            return replace(chip, area_m2=chip.area_m2 and 0.0).without_data("no valid pixels under the feature")
        return replace(chip, area_m2=_imaged_area(shape, under, look))

    def _fingerprints(self) -> dict[str, str]:
        return super()._fingerprints() | {"features": self._vectors.fingerprint()}

    def _footprints_and_scenes(self) -> np.ndarray:
        """[2, pairs]: each footprint with each scene that it touches, sorted."""
        pairs = []
        for scene, stack in enumerate(progress(self.stacks, "Placing features", delay=2)):
            footprints, _ = self._vectors.clipped_to(stack.grid)
            pairs.append(np.stack([footprints, np.full(len(footprints), scene)]))
        joined = np.concatenate(pairs, axis=1)
        return joined[:, np.argsort(joined[0], kind="stable")]

    def _scenes_under(self, footprint: int) -> list[int]:
        footprints, scenes = self._pairs
        start, stop = np.searchsorted(footprints, [footprint, footprint + 1])
        return scenes[start:stop].tolist()

    def _in_the_area_of_interest(self) -> np.ndarray:
        """The numbers of those footprints, or of all if there is none."""
        on_the_imagery = self._pairs[0]
        if self.aoi is None:
            if not len(on_the_imagery):
                raise self._vectors.nothing_overlaps(self.stacks[0].name, self.stacks[0].grid)
            return np.arange(len(self._vectors.geometries))
        extent = grids.of_extent(self._vectors.geometries, CRS(self._vectors.crs))
        area = self.aoi.area_on(extent)
        shapely.prepare(area)
        kept = np.flatnonzero(shapely.intersects(area, self._vectors.geometries))
        if not np.isin(kept, on_the_imagery).any():
            raise InputError(f"no feature of {self._vectors.name} lies in both the area of interest and the imagery")
        return kept

    def _geometry_of_footprint(self, footprint: int, is_outside: bool) -> shapely.Geometry | None:
        first = self.stacks[0].grid
        if first.crs != self.crs:
            crs = CRS(self._vectors.crs)
            return in_degrees(densified(self._vectors.geometries[footprint], crs, WGS84), crs)
        shape = self._vectors.whole_on(first, footprint)
        is_torn_by_the_projection = is_outside and shape is not None and shape.intersects(grids.outline(first))
        return None if is_torn_by_the_projection else shape

    def _best_scene(self, footprint: int) -> int:
        """The first that shows the most of it without cloud and, among those, the most around it."""
        scenes = self._scenes_under(footprint)
        if len(scenes) == 1:
            return scenes[0]
        best, best_shares = scenes[0], (0.0, 0.0)
        for scene in scenes:
            shares = self._clear_shares(footprint, self.stacks[scene])
            if shares > best_shares:
                best, best_shares = scene, shares
            if shares == (1, 1):
                break
        return best

    def _clear_shares(self, footprint: int, stack: SceneStack) -> tuple[float, float]:
        """Of the footprint, and of its chip."""
        shape = self._vectors.whole_on(stack.grid, footprint)
        if shape is None:
            return 0.0, 0.0
        grid = self._grid_around(shape, stack.grid)
        look = Look.at(stack.scenes, grid)
        clear = look.valid & ~look.clouds()
        return float(clear[_pixels_under(shape, grid)].mean()), float(clear.mean())

    def _grid_around(self, shape: shapely.Geometry, scene: GeoBox) -> GeoBox:
        """Square on the ground, centred on the footprint, and made of the scene's own pixels."""
        west, south, east, north = shape.bounds
        col, row = ~scene.transform @ ((west + east) / 2, (south + north) / 2)
        here = grids.window(scene, int(col), int(row), 1, 1)
        across, down = grids.pixel_metres(here) or (1, 1)
        # These sizes are all in rows.
        side = max((east - west) / scene.transform.a * across / down, (south - north) / scene.transform.e)
        margin = self.spec.margin.pixels(here)[1] if self.spec.margin else CONTEXT_SHARE * side
        smallest = (self.spec.tile or SMALLEST_CHIP).pixels(here)[1]
        height = max(round(side + 2 * margin), smallest, 2)
        width = round(height * down / across)
        window = grids.window(scene, round(col - width / 2), round(row - height / 2), width, height)
        return grids.shrunk_to(window, LARGEST_SIDE)


def _pixels_under(shape: shapely.Geometry, grid: GeoBox) -> np.ndarray:
    return rasterio.features.geometry_mask([shape], grid.shape.yx, grid.transform, all_touched=True, invert=True)


def _imaged_area(shape: shapely.Geometry, under: np.ndarray, look: Look) -> float | None:
    """`under` marks the pixels that `shape` touches."""
    grid, seen = look.grid, under & look.valid
    pixel_area = grids.mean_pixel_area(grid, seen)
    if pixel_area is None:
        return None
    if shape.area and not look.valid[under].all():
        patches = rasterio.features.shapes(seen.view(np.uint8), seen, transform=grid.transform)
        imaged = shapely.union_all([shapely.geometry.shape(patch) for patch, _ in patches])
        shape = shape.intersection(imaged).intersection(grids.outline(look.scenes[0].grid))
    return shape.area / abs(grid.transform.determinant) * pixel_area


def _labels_in(attributes: pa.Table, task: Task) -> dict[str, dict[int, str]]:
    """An attribute named after a question holds its labels, unless it is an earlier run's answer."""
    columns = {loosely(name): name for name in attributes.column_names}
    labels: dict[str, dict[int, str]] = {}
    for name, question in task.questions.items():
        column = columns.get(loosely(name))
        if column is None:
            continue
        if is_export(attributes.column_names, name, question):
            log.warning("The features' %r holds an earlier run's answers, so it is not taken for labels.", column)
            continue
        values: Sequence[object] = attributes[column].to_pylist()
        matcher = OptionMatcher.for_labels(question, values)
        labels[name], unknown = {}, []
        for index, value in enumerate(values):
            if value in (None, ""):
                continue
            if key := matcher.key_for(value):
                labels[name][index] = key
            else:
                unknown.append(value)
        if unknown:
            log.warning("%d features get no label from their %r, such as %r.", len(unknown), column, unknown[0])
    return labels
