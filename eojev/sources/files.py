"""Image files as chips, each one whole. Class subfolders give labels."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from d3_runtime import check_image_size
from eojev.chip import Chip
from eojev.errors import InputError
from eojev.imagery.grid import WGS84, in_degrees
from eojev.imagery.scene import Scene
from eojev.imagery.whole import MOST_PIXELS_SEEN, picture_of, warn_if_shrunk
from eojev.options import OptionMatcher
from eojev.sources.base import Source
from eojev.sources.library import ImageLibrary, digests_of
from eojev.sources.scenes import SceneSource
from eojev.sources.spec import SourceSpec
from eojev.sources.views import views_of
from eojev.task import Task

log = logging.getLogger(__name__)


class FileSource(Source):
    def __init__(self, spec: SourceSpec, task: Task, files: Mapping[str, str]) -> None:
        """`files` maps each id to its location."""
        super().__init__(spec, task)
        self._ids, self._locations = list(files), list(files.values())
        self.views = views_of(spec, task)
        self._libraries = [ImageLibrary(self._locations, view.options) for view in self.views]
        sampled = self._libraries[0].sampled
        if not sampled:  # No file could be read, and this raises the reason.
            picture_of(self._libraries[0].open(self._locations[0]))
        self._describe(
            [(name, [each.examples[name] for each in self._libraries]) for name in self._libraries[0].examples]
        )
        grids = [scene.grid for scene in sampled]
        self.crs = WGS84 if any(grid.crs for grid in grids) else None
        sides = [math.sqrt(g.width * g.height * math.prod(size)) for g in grids if (size := g.pixel_metres())]
        self.chip_metres = sorted(sides)[len(sides) // 2] if sides else None
        if sampled:
            _check_size(max(sampled, key=lambda scene: scene.grid.width * scene.grid.height))
        self._labels = _labels_of_folders(Counter(PurePosixPath(id).parent.name for id in self._ids), task)

    def __len__(self) -> int:
        return len(self._ids)

    def fingerprints(self) -> dict[str, str]:
        names = hashlib.sha256("\n".join(self._ids).encode()).hexdigest()[:16]
        return {"list of files": names}

    def chip_digests(self) -> list[str]:
        return digests_of([[location] for location in self._locations])

    def outline(self, index: int) -> Chip:
        id = self._ids[index]
        return self._blank(index, id, labels=self._labels[PurePosixPath(id).parent.name])

    def _fill(self, chip: Chip) -> Chip:
        scenes = [library.open(self._locations[chip.index]) for library in self._libraries]
        grid = scenes[0].grid
        check_image_size(grid.width, grid.height, scenes[0].product.name)
        geometry = in_degrees(grid.footprint(), grid.crs) if self.crs and grid.pixel_metres() else None
        return self._pictured(replace(chip, geometry=geometry), scenes, grid)


class WholeViews(SceneSource):
    """Named views with no tiles or features: a single chip that shows each of them whole."""

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        super().__init__(spec, task, spec.locations)
        _check_size(self.grounds[0].views[0])

    def __len__(self) -> int:
        return 1

    def outline(self, index: int) -> Chip:
        grid = self.grounds[0].grid
        return self._blank(index, self.grounds[0].name, geometry=self._in_output_crs(grid.footprint(), grid), scene=0)

    def _fill(self, chip: Chip) -> Chip:
        return self._pictured(chip, self.grounds[0].views, self.grounds[0].grid)


def _check_size(scene: Scene) -> None:
    grid = scene.grid
    if grid.crs and grid.width * grid.height > MOST_PIXELS_SEEN:
        raise InputError(
            f"{scene.product.name} is a scene of {grid.width} x {grid.height} pixels. "
            "Cut it into chips with --tile (such as 64, or 640m) or --features"
        )
    warn_if_shrunk(scene)


def _labels_of_folders(files_in: Counter[str], task: Task) -> dict[str, dict[str, str]]:
    """A question takes its labels from the folders if most of their names are among its options."""
    labels: dict[str, dict[str, str]] = {folder: {} for folder in files_in}
    folders = [folder for folder in files_in if folder]
    for name, question in task.questions.items():
        matcher = OptionMatcher(question)
        matched = {folder: key for folder in folders if (key := matcher.key_for(folder))}
        if 2 * len(matched) >= len(folders):
            for folder, key in matched.items():
                labels[folder][name] = key
    if task.questions and (unmatched := [folder for folder in folders if not labels[folder]]):
        count = sum(files_in[folder] for folder in unmatched)
        names = ", ".join(unmatched[:8]) + (", ..." if len(unmatched) > 8 else "")
        log.warning("%d files have no label, since their folders are not named after options: %s", count, names)
    return labels
