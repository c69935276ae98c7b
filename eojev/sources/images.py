"""Images as chips, each one whole. Class subfolders give labels."""

import logging
import statistics
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

import pyarrow as pa

from d3_runtime import check_image_size
from eojev.core.digests import short_digest
from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.projection import WGS84, in_degrees
from eojev.imagery.scene import Scene
from eojev.imagery.whole import MOST_PIXELS_SEEN, warn_if_shrunk, whole_picture
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.library import ImageLibrary, digests_of
from eojev.sources.listing import list_images
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.viewer import Look, Viewer
from eojev.sources.views import views_of
from eojev.tasks.options import OptionMatcher
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

FOLDERS_NAMED = 8


class ImageSource(Source):
    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        images = list_images(spec.inputs)
        self._ids = list(images)
        self._images = list(images.values())
        views = views_of(spec, task)
        self._libraries = [ImageLibrary(self._images, view.options) for view in views]
        first = self._libraries[0]
        if first.sampled:
            _check_size(max(first.sampled, key=lambda scene: scene.grid.width * scene.grid.height))
        else:
            whole_picture(first.open(self._images[0]))  # No image could be read, and this raises the reason.
        examples = {name: [library.examples[name] for library in self._libraries] for name in first.examples}
        self.viewer = Viewer(spec, views, examples)
        sampled_grids = [scene.grid for scene in first.sampled]
        self.crs = WGS84 if any(grid.crs for grid in sampled_grids) else None
        sides = [grids.side_metres(grid, grid.shape.wh) for grid in sampled_grids]
        self.chip_metres = statistics.median_high(side for side in sides if side) if any(sides) else None
        self._labels = _labels_of_folders(Counter(map(_folder_of, self._ids)), task)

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
    """Named views with no tiles or footprints: a single chip that shows each of them whole."""

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task)
        (self._stack,) = self.stacks
        _check_size(self._stack.scenes[0])

    def __len__(self) -> int:
        return 1

    def outline(self, index: int) -> Chip:
        geometry = self._geometry_of(self._stack.grid)
        return replace(self._new_chip(index, self._stack.name), geometry=geometry, scene=0)

    def _fill(self, chip: Chip, band_statistics: bool) -> Chip:
        return self.viewer.show(chip, Look.at(self._stack.scenes, self._stack.grid), band_statistics)


def _check_size(scene: Scene) -> None:
    grid = scene.grid
    if grid.crs and grid.width * grid.height > MOST_PIXELS_SEEN:
        raise InputError(
            f"{scene.product.name} is a scene of {grid.width} x {grid.height} pixels. "
            "Cut it into chips with --tile (such as 64, or 640m) or --features"
        )
    warn_if_shrunk(scene)


def _folder_of(id: str) -> str:
    return PurePosixPath(id).parent.name


def _labels_of_folders(files_in: Counter[str], task: Task) -> dict[str, dict[str, str]]:
    """A question takes its labels from the folders if most of their names are among its options."""
    labels: dict[str, dict[str, str]] = {folder: {} for folder in files_in}
    folders = [folder for folder in files_in if folder]
    for name, question in task.questions.items():
        matcher = OptionMatcher.for_labels(question, folders)
        keys = {folder: matcher.key_for(folder) for folder in folders}
        matched = {folder: key for folder, key in keys.items() if key}
        if 2 * len(matched) >= len(folders):
            for folder, key in matched.items():
                labels[folder][name] = key
    unmatched = [folder for folder in folders if not labels[folder]]
    if task.questions and unmatched:
        count = sum(files_in[folder] for folder in unmatched)
        names = ", ".join(unmatched[:FOLDERS_NAMED]) + (", ..." if len(unmatched) > FOLDERS_NAMED else "")
        log.warning("%d files have no label, since their folders are not named after options: %s", count, names)
    return labels
