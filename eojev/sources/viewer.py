"""Turns the scenes under a chip into what the model is shown, and into the features that need no model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from odc.geo.geobox import GeoBox
from PIL import Image

from d3_runtime import Picture
from eojev.core.features import COLOUR, FeatureSpec
from eojev.imagery import grids
from eojev.imagery.rendering import Rendering
from eojev.imagery.scene import Scene
from eojev.imagery.statistics import colour_statistics
from eojev.imagery.whole import whole_picture
from eojev.sources.chip import Chip
from eojev.sources.spec import SourceSpec
from eojev.sources.views import View
from eojev.tasks.state import StateWriter


class Viewer:
    def __init__(self, spec: SourceSpec, views: Sequence[View], examples: Mapping[str, Sequence[Scene]]) -> None:
        """`examples` show each way in which the imagery is rendered. Each has a name, and a scene for every view."""
        self.views = views
        self.state_writer = StateWriter([view.name for view in views])
        self.renderings: list[tuple[str, Rendering]] = []
        self.appearance: dict[str, list[str]] = {}  # each way in which each view is shown
        self._spec = spec
        band_features: dict[str, FeatureSpec] = {}
        for name, scenes in examples.items():
            for view, scene in zip(views, scenes, strict=True):
                title = ", ".join(part for part in (name, view.name) if part)
                self.renderings.append((title, scene.rendering))
                seen = self.appearance.get(view.name, [])
                self.appearance[view.name] = sorted({*seen, scene.rendering.appearance()})
            for feature in self._measured(scenes):
                band_features.setdefault(feature.name, feature)
        # A file whose bands are unlike these gets no statistics: they would mean something else.
        self.band_features = list(band_features.values())

    def show_window(
        self,
        chip: Chip,
        scenes: Sequence[Scene],
        grid: GeoBox,
        band_statistics: bool,
        *,
        counted: np.ndarray | None = None,
        square: bool = False,
        pixel_metres: tuple[float, float] | None = None,
    ) -> Chip:
        """`chip` with the pixels of `grid`, from a scene for each view.

        `counted` marks the pixels whose area is this chip's to count. `square` is for a chip that is square on the
        ground: its pictures become square also where its pixels are not.
        """
        pictures, masks = zip(*(scene.read(grid) for scene in scenes), strict=True)
        valid = np.logical_and.reduce(masks)
        size = pixel_metres or grids.pixel_metres(grid)
        own_pixels = np.count_nonzero(valid if counted is None else valid & counted)
        area = own_pixels * size[0] * size[1] if size else None
        valid_fraction = np.count_nonzero(valid) / valid.size
        chip = replace(chip, valid_fraction=valid_fraction, area_m2=area)
        if not valid_fraction:
            return chip.without_data("no valid pixels")
        if valid_fraction < self._spec.min_valid:
            return chip.without_data("too few valid pixels")
        if self._spec.max_cloud is not None and _cloud_share(scenes, grid, valid) > self._spec.max_cloud:
            return chip.without_data("too cloudy")

        features = {COLOUR: colour_statistics(pictures, valid)}
        if band_statistics:
            for feature, scene in self._measured(scenes).items():
                if feature in self.band_features:
                    features[feature] = scene.band_statistics(grid)
        if square and grid.width != grid.height:
            pictures = tuple(map(_squared, pictures))
        state = self.state_writer.write(chip.state, scenes, size)
        return replace(chip, pictures=tuple(map(Picture.of, pictures)), state=state, features=features)

    def show_whole(self, chip: Chip, scenes: Sequence[Scene], band_statistics: bool) -> Chip:
        """`chip` with any number of unrelated images, each on its own grid."""
        pictures = [whole_picture(scene) for scene in scenes]
        features = {COLOUR: colour_statistics(pictures)} if pictures else {}
        for feature in self.band_features:
            alike = [scene for scene in scenes if band_statistics and tuple(scene.measured) == feature.bands]
            if alike:
                features[feature] = np.concatenate([scene.band_statistics(scene.grid) for scene in alike])
        return replace(chip, pictures=tuple(map(Picture.of, pictures)), features=features)

    def _measured(self, scenes: Sequence[Scene]) -> dict[FeatureSpec, Scene]:
        """One scene of each source that has band statistics."""
        by_source: dict[str, Scene] = {}
        for view, scene in zip(self.views, scenes, strict=True):
            by_source.setdefault(view.source, scene)
        return {
            FeatureSpec.of_bands(source, tuple(scene.measured)): scene
            for source, scene in by_source.items()
            if scene.measured
        }


def _cloud_share(scenes: Sequence[Scene], grid: GeoBox, valid: np.ndarray) -> float:
    with_masks = [scene for scene in scenes if scene.cloud_band]
    # If none has a mask, asking one for its clouds raises the error that says so.
    return max(scene.clouds(grid)[valid].mean() for scene in with_masks or scenes)


def _squared(pixels: np.ndarray) -> np.ndarray:
    side = max(pixels.shape[:2])
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC))
