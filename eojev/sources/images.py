"""Images as chips, each one whole. Class subfolders give labels."""

import statistics
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from d3_runtime import check_image_size
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.projection import WGS84, in_degrees
from eojev.imagery.scene import Scene
from eojev.imagery.whole import MOST_PIXELS_SEEN, warn_if_shrunk, whole_picture
from eojev.sources.attributes import labels_of_classes
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.chip_digests import digests_of
from eojev.sources.library import ImageLibrary
from eojev.sources.listing import list_images
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Look, Viewer
from eojev.sources.views import check_two_pictures, views_of, warn_of_no_outline
from eojev.tasks.task import Task


class ImageSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        images = list_images(spec.inputs)
        self._ids = list(images)
        self._images = list(images.values())
        views = views_of(spec, task)
        check_two_pictures(spec, task, len(views))
        warn_of_no_outline(task)
        self._libraries = [ImageLibrary(self._images, view.options) for view in views]
        first = self._libraries[0]
        if first.sampled:
            _check_size(max(first.sampled, key=_pixel_count))
        else:
            whole_picture(first.open(self._images[0]))  # No image could be read, and this raises the reason.
        examples = {name: [library.examples[name] for library in self._libraries] for name in first.examples}
        self.viewer = Viewer(spec, task, views, examples)
        sampled_grids = [scene.grid for scene in first.sampled]
        self.crs = WGS84 if any(grid.crs for grid in sampled_grids) else None
        sides = [grids.side_metres(grid, grid.shape.wh) for grid in sampled_grids]
        self.chip_metres = statistics.median_high(side for side in sides if side) if any(sides) else None
        self._labels = labels_of_classes(Counter(map(_folder_of, self._ids)), task.questions, "files", "folders")

    def __len__(self) -> int:
        return len(self._ids)

    def outline(self, index: int) -> Chip:
        id = self._ids[index]
        return replace(self._new_chip(index, id), labels=self._labels[_folder_of(id)])

    @cached_property
    def chip_digests(self) -> pa.Array:
        return digests_of([[image] for image in self._images])

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        scenes = [library.open(self._images[chip.index]) for library in self._libraries]
        grid = scenes[0].grid
        check_image_size(grid.width, grid.height, scenes[0].product.name)
        size = grids.pixel_metres(grid)
        if self.crs and grid.crs and size:
            chip = replace(chip, geometry=in_degrees(grids.outline(grid), grid.crs))
        return self.viewer.show(chip, Look.at(scenes, grid), band_statistics, pixel_metres=size)

    def _fingerprints(self) -> dict[str, str]:
        return {"list of files": short_digest("\n".join(self._ids))}


class WholeViews(SceneSource):
    """Named views or dates, with no tiles or footprints. Each stack is one chip."""

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        warn_of_no_outline(task)
        _check_size(max((stack.scenes[0] for stack in self.stacks), key=_pixel_count))
        if self.is_a_series:
            self.attributes = self._dates_of(np.arange(len(self.stacks)))

    def __len__(self) -> int:
        return len(self.stacks)

    def outline(self, index: int) -> Chip:
        stack = self.stacks[index]
        return replace(self._new_chip(index, stack.name), geometry=self._geometry_of(stack.grid), scene=index)

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        stack = self.stacks[chip.index]
        return self.viewer.show(chip, Look.at(stack.scenes, stack.grid), band_statistics)


def _pixel_count(scene: Scene) -> int:
    return scene.grid.width * scene.grid.height


def _check_size(scene: Scene) -> None:
    grid = scene.grid
    if grid.crs and _pixel_count(scene) > MOST_PIXELS_SEEN:
        raise InputError(
            f"{scene.product.name} is a scene of {grid.width} x {grid.height} pixels. "
            "Cut it into chips with --tile (such as 64, or 640m) or --features"
        )
    warn_if_shrunk(scene)


def _folder_of(id: str) -> str:
    return PurePosixPath(id).parent.name
