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
from eojev.imagery import grids
from eojev.imagery.projection import in_degrees
from eojev.sources.base import SceneStack
from eojev.sources.chip import Chip
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import Length, SourceSpec
from eojev.sources.vectors import read_vectors
from eojev.tasks.options import OptionMatcher, is_export, loosely
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

SMALLEST_CHIP = Length(64, in_metres=False)
CONTEXT_SHARE = 0.25  # of the footprint's size, on each side
LARGEST_SIDE = 1280  # The model would shrink anything larger.
NO_SCENE = -1


class FootprintSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        assert spec.footprints is not None
        self._vectors = read_vectors(spec.footprints)
        super().__init__(spec, task, focus=self._vectors)
        self._shapes = [self._vectors.on(stack.grid) for stack in self.stacks]
        self._scene_of = _best_scenes(self._shapes, self.stacks)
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
        original = self._vectors.geometries[footprint]
        if original is None:
            return chip.without_data("the feature has no geometry")
        if self.stacks[0].grid.crs == self.crs:
            chip = replace(chip, geometry=self._shapes[0][footprint])
        else:
            chip = replace(chip, geometry=in_degrees(original, CRS(self._vectors.crs)))
        scene = int(self._scene_of[footprint])
        return chip.without_data("outside the imagery") if scene == NO_SCENE else replace(chip, scene=scene)

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        if chip.scene is None:
            return chip
        stack = self.stacks[chip.scene]
        shape = self._shapes[chip.scene][self._kept[chip.index]]
        grid = self._grid_around(shape, stack.grid)
        under = rasterio.features.geometry_mask([shape], grid.shape.yx, grid.transform, all_touched=True, invert=True)
        chip = self.viewer.show_window(chip, stack.scenes, grid, band_statistics, counted=under, square=True)
        if chip.area_m2 == 0:
            return chip.without_data("no valid pixels under the feature")
        size = grids.pixel_metres(grid)
        pixels = shape.area / abs(grid.transform.determinant)
        return replace(chip, area_m2=pixels * size[0] * size[1] if size else None)

    def _fingerprints(self) -> dict[str, str]:
        return super()._fingerprints() | {"features": self._vectors.fingerprint()}

    def _in_the_area_of_interest(self) -> np.ndarray:
        """The numbers of those footprints, or of all if there is none."""
        first = self.stacks[0]
        if self.aoi is None:
            if (self._scene_of == NO_SCENE).all():
                raise self._vectors.nothing_overlaps(first.name, first.grid)
            return np.arange(len(self._scene_of))
        area = shapely.union_all(self.aoi.on(first.grid))
        kept = np.flatnonzero(shapely.intersects(self._shapes[0], area))
        if (self._scene_of[kept] == NO_SCENE).all():
            raise InputError(f"no feature of {self._vectors.name} lies in both the area of interest and the imagery")
        return kept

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


def _best_scenes(shapes_by_scene: Sequence[np.ndarray], stacks: Sequence[SceneStack]) -> np.ndarray:
    """For each footprint, the first scene that holds all of it, or else the first that holds some of it."""
    ranks = []
    for shapes, stack in zip(shapes_by_scene, stacks, strict=True):
        outline = grids.outline(stack.grid)
        ranks.append(shapely.intersects(shapes, outline).astype(int) + shapely.covered_by(shapes, outline))
    return np.where(np.any(ranks, axis=0), np.argmax(ranks, axis=0), NO_SCENE)


def _labels_in(attributes: pa.Table, task: Task) -> dict[str, dict[int, str]]:
    """An attribute named after a question holds its labels, unless it is an earlier run's answer."""
    columns = {loosely(name): name for name in attributes.column_names}
    labels: dict[str, dict[int, str]] = {}
    for name, question in task.questions.items():
        column = columns.get(loosely(name))
        if column is None or is_export(attributes.column_names, name):
            continue
        matcher = OptionMatcher(question)
        labels[name], unknown = {}, []
        for index, value in enumerate(attributes[column].to_pylist()):
            if value in (None, ""):
                continue
            if key := matcher.key_for(value):
                labels[name][index] = key
            else:
                unknown.append(value)
        if unknown:
            log.warning("%d features get no label from their %r, such as %r.", len(unknown), column, unknown[0])
    return labels
