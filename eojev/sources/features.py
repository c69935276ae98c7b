"""One chip around each feature of a vector file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import rasterio.features
import shapely

from eojev.chip import Chip
from eojev.errors import InputError
from eojev.imagery.grid import Grid, in_degrees
from eojev.options import OptionMatcher, is_export, loosely
from eojev.sources.base import squared
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import Length, SourceSpec
from eojev.sources.vectors import read_vectors
from eojev.task import Task

log = logging.getLogger(__name__)

SMALLEST_CHIP = Length(64, in_metres=False)
CONTEXT_SHARE = 0.25  # of the feature's size, on each side
LARGEST_SIDE = 1280  # The model would shrink anything larger.
NO_SCENE = -1


class FeatureSource(SceneSource):
    def __init__(self, spec: SourceSpec, task: Task, locations: Sequence[str]) -> None:
        assert spec.features is not None
        self._vectors = read_vectors(spec.features)
        super().__init__(spec, task, locations, self._vectors)
        self._shapes = [self._vectors.on(ground.grid) for ground in self.grounds]
        footprints = [ground.grid.footprint() for ground in self.grounds]
        # The first scene that holds all of a feature, else the first that holds some of it.
        fits = np.array(
            [
                shapely.intersects(shapes, footprint).astype(int) + shapely.covered_by(shapes, footprint)
                for shapes, footprint in zip(self._shapes, footprints, strict=True)
            ]
        )
        self._scene_of = np.where(fits.any(0), fits.argmax(0), NO_SCENE)
        self._kept = np.arange(fits.shape[1])
        if self.aoi:
            area = shapely.union_all(self.aoi.on(self.grounds[0].grid))
            self._kept = np.flatnonzero(shapely.intersects(self._shapes[0], area))
        if not fits[:, self._kept].any():
            if self.aoi:
                raise InputError(
                    f"no feature of {self._vectors.name} lies in both the area of interest and the imagery"
                )
            raise self._vectors.nothing_overlaps(self.grounds[0].name, self.grounds[0].grid)
        self._ids = self._vectors.ids()
        self.attributes = self._vectors.attributes.take(self._kept)
        self._labels = _labels_in(self.attributes, task)

    def __len__(self) -> int:
        return len(self._kept)

    def fingerprints(self) -> dict[str, str]:
        return super().fingerprints() | {"features": self._vectors.fingerprint()}

    def outline(self, index: int) -> Chip:
        labels = {name: keys[index] for name, keys in self._labels.items() if keys[index] is not None}
        return replace(self._placed(index), labels=labels)

    def _placed(self, index: int) -> Chip:
        feature = self._kept[index]
        scene, original = int(self._scene_of[feature]), self._vectors.geometries[feature]
        if original is None:
            return self._blank(index, self._ids[feature], status="nodata", message="the feature has no geometry")
        same_crs = self.grounds[0].grid.crs == self.crs
        geometry = self._shapes[0][feature] if same_crs else in_degrees(original, self._vectors.crs)
        if scene == NO_SCENE:
            return self._blank(
                index, self._ids[feature], geometry=geometry, status="nodata", message="outside the imagery"
            )
        return self._blank(index, self._ids[feature], geometry=geometry, scene=scene)

    def _fill(self, chip: Chip) -> Chip:
        if chip.scene is None:
            return chip
        ground, shape = self.grounds[chip.scene], self._shapes[chip.scene][self._kept[chip.index]]
        grid = self._grid_around(shape, ground.grid)

        def under_feature() -> np.ndarray:
            size = (grid.height, grid.width)
            return rasterio.features.geometry_mask([shape], size, grid.transform, all_touched=True, invert=True)

        chip = self._pictured(chip, ground.views, grid, under_feature)
        if chip.area_m2 == 0:
            return replace(chip, images=(), status="nodata", message="no valid pixels under the feature")
        size = grid.pixel_metres()
        area = size and shape.area / abs(grid.transform.determinant) * size[0] * size[1]
        return replace(chip if grid.width == grid.height else squared(chip), area_m2=area)

    def _grid_around(self, shape: shapely.Geometry, scene: Grid) -> Grid:
        """Square on the ground, centred on the feature, and made of the scene's own pixels."""
        west, south, east, north = shape.bounds
        col, row = ~scene.transform @ ((west + east) / 2, (south + north) / 2)
        here = scene.window(int(col), int(row), 1, 1)
        across, down = here.pixel_metres() or (1, 1)
        # Sizes are in rows.
        side = max((east - west) / scene.transform.a * across / down, (south - north) / scene.transform.e)
        side += 2 * (self.spec.margin.pixels(here)[1] if self.spec.margin else CONTEXT_SHARE * side)
        height = max(round(side), (self.spec.tile or SMALLEST_CHIP).pixels(here)[1], 2)
        width = round(height * down / across)
        return scene.window(round(col - width / 2), round(row - height / 2), width, height).shrunk_to(LARGEST_SIDE)


def _labels_in(attributes: pa.Table, task: Task) -> dict[str, list[Any]]:
    """An attribute named after a question holds its labels, unless it is an earlier run's answer."""
    columns = {loosely(name): name for name in attributes.column_names}
    labels = {}
    for name, question in task.questions.items():
        if (column := columns.get(loosely(name))) and not is_export(attributes.column_names, name):
            values, matcher = attributes[column].to_pylist(), OptionMatcher(question)
            labels[name] = [None if value is None else matcher.key_for(value) for value in values]
            pairs = zip(values, labels[name], strict=True)
            if unknown := [value for value, key in pairs if key is None and value not in (None, "")]:
                log.warning("%d features get no label from their %r, such as %r.", len(unknown), column, unknown[0])
    return labels
