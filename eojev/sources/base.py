"""What every source of chips has in common."""

import logging
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image
from rasterio.crs import CRS

from d3_runtime import ImageError
from eojev.chip import Chip
from eojev.errors import InputError
from eojev.imagery.grid import Grid
from eojev.imagery.rendering import Rendering
from eojev.imagery.scene import Scene
from eojev.imagery.statistics import colour_statistics
from eojev.questions import Questions
from eojev.sources.spec import SourceSpec
from eojev.sources.views import View
from eojev.task import Task

log = logging.getLogger(__name__)

PLACEHOLDER = re.compile(r"\{(gsd|sensor|date)\}")


@dataclass(frozen=True)
class Ground:
    """One area, in one or more views. Chips lie on the first view's grid, and the others are resampled onto it."""

    name: str
    views: tuple[Scene, ...]

    @property
    def grid(self) -> Grid:
        return self.views[0].grid


class Source(ABC):
    """Chips by number, so that any process can read any of them."""

    crs: CRS | None = None  # of the chips' geometry
    grounds: Sequence[Ground] = ()  # where chips are cut from scenes
    attributes: pa.Table | None = None  # a row for each chip, kept in the results
    views: Sequence[View] = ()
    derived_labels: Mapping[str, str] = {}  # for labels that were computed and not observed, how
    chip_metres: float | None = None  # the side of a chip on the ground, where all are alike

    def __init__(self, spec: SourceSpec, task: Task) -> None:
        self.spec, self.task = spec, task
        self.questions: Questions = task.questions
        self.renderings: list[tuple[str, Rendering]] = []
        self.appearance: dict[str, list[str]] = {}  # each way in which each view is shown
        self.band_names: dict[str, list[str]] = {}  # of each feature that holds band statistics
        self._missing_facts: set[str] = set()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fingerprints(self) -> dict[str, str]:
        """Of the inputs' content, by name. They do not change when a file is moved or a URL is signed anew."""

    @abstractmethod
    def outline(self, index: int) -> Chip:
        """The chip without its pixels. Cannot fail."""

    @abstractmethod
    def _fill(self, chip: Chip) -> Chip: ...

    def chip_digests(self) -> list[str] | None:
        """Where each chip has files of its own, their content. One that failed can then be mended mid-run."""
        return None

    def tiling_of(self, scene: int) -> dict[str, Any]:
        """The tile and stride in pixels, where a scene is tiled."""
        return {}

    def read(self, index: int, band_statistics: bool = False) -> Chip:
        chip = self.outline(index)
        try:
            filled = self._fill(chip)
            return (
                replace(filled, features={**filled.features, **filled.measure_bands()}) if band_statistics else filled
            )
        except (ImageError, InputError) as error:
            return replace(chip, status="error", message=str(error))

    def _describe(self, examples: Sequence[tuple[str, Sequence[Scene]]]) -> None:
        """Record how the imagery is shown, from named examples that each have a scene for every view."""
        for name, scenes in examples:
            for view, scene in zip(self.views, scenes, strict=True):
                self.renderings.append((", ".join(filter(None, [name, view.name])), scene.rendering))
                seen = self.appearance.get(view.name, [])
                self.appearance[view.name] = sorted({*seen, scene.rendering.appearance()})
            for feature, scene in self._measured(scenes).items():
                self.band_names.setdefault(feature, list(scene.measured))

    def _measured(self, scenes: Sequence[Scene]) -> dict[str, Scene]:
        """One scene of each source that has band statistics, by the name of their feature."""
        by_source: dict[str, Scene] = {}
        for view, scene in zip(self.views, scenes, strict=True):
            by_source.setdefault(f"bands:{view.source}" if view.source else "bands", scene)
        return {feature: scene for feature, scene in by_source.items() if scene.measured}

    def _blank(self, index: int, id: str, **known: Any) -> Chip:
        return Chip(index, id, **{"state": self.task.state, "questions": self.task.questions, **known})

    def _pictured(
        self,
        chip: Chip,
        views: Sequence[Scene],
        grid: Grid,
        counted: Callable[[], np.ndarray] | None = None,
        pixel_metres: tuple[float, float] | None = None,
    ) -> Chip:
        """`chip` with the pixels of `grid`. `counted` gives the pixels whose area is this chip's to count."""
        pictures, masks = zip(*(view.read(grid) for view in views), strict=True)
        valid = np.logical_and.reduce(masks)
        size = pixel_metres or grid.pixel_metres()
        pixels = np.count_nonzero(valid & counted() if counted else valid)
        chip = replace(
            chip, valid_fraction=np.count_nonzero(valid) / valid.size, area_m2=size and pixels * size[0] * size[1]
        )
        if not valid.any():
            return replace(chip, status="nodata", message="no valid pixels")
        if valid.mean() < self.spec.min_valid:
            return replace(chip, status="nodata", message="too few valid pixels")
        if self.spec.max_cloud is not None:
            with_masks = [view for view in views if view.cloud_band] or views
            if max(view.clouds(grid)[valid].mean() for view in with_masks) > self.spec.max_cloud:
                return replace(chip, status="nodata", message="too cloudy")
        images = tuple(map(Image.fromarray, pictures))
        features = {"colour": colour_statistics(images, valid)}

        def measure_bands() -> dict[str, np.ndarray]:
            # A file whose bands are unlike those of the others gets none: they would mean something else.
            alike = {name: s for name, s in self._measured(views).items() if [*s.measured] == self.band_names.get(name)}
            return {name: scene.band_statistics(grid) for name, scene in alike.items()}

        state = self._state(chip.state, views, size)
        return replace(chip, images=images, state=state, features=features, measure_bands=measure_bands)

    def _state(self, template: str, views: Sequence[Scene], pixel_metres: tuple[float, float] | None) -> str:
        return write_state(template, views, [view.name for view in self.views], pixel_metres, self._missing_facts)


def write_state(
    template: str,
    views: Sequence[Scene],
    names: Sequence[str],
    pixel_metres: tuple[float, float] | None,
    warned: set[str],
) -> str:
    """The state with its placeholders filled and its images named. `warned` collects the facts found missing."""
    facts = {
        "gsd": f"{float(f'{math.sqrt(math.prod(pixel_metres)):.3g}'):g}" if pixel_metres else "",
        "sensor": " and ".join(dict.fromkeys(filter(None, (view.sensor_title for view in views)))),
        "date": " and ".join(dict.fromkeys(filter(None, (view.product.date for view in views)))),
    }
    lines = [PLACEHOLDER.sub(lambda match: facts[match[1]] or "unknown", template)]
    for number, (name, view) in enumerate(zip(names, views, strict=False), 1):
        if name:
            lines.append(f"Image {number} is {name}{f' ({view.product.date})' if view.product.date else ''}.")
    for fact in {fact for fact in PLACEHOLDER.findall(template) if not facts[fact]} - warned:
        warned.add(fact)
        log.warning('The state uses {%s}, which the imagery does not record, so it reads "unknown".', fact)
    return "\n".join(filter(None, lines))


def squared(chip: Chip) -> Chip:
    """A chip that is square on the ground as a square picture, also where its pixels are not square."""
    images = tuple(image.resize((max(image.size),) * 2, Image.Resampling.BICUBIC) for image in chip.images)
    return replace(chip, images=images)
