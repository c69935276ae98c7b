"""Turns the scenes under a chip into what the model is shown, and into the features that need no model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from odc.geo.geobox import GeoBox
from PIL import Image

from d3_runtime import Picture
from eojev.core.features import FeatureSpec
from eojev.imagery import grids
from eojev.imagery.mirror import mirrored_into_gaps
from eojev.imagery.rendering import Rendering
from eojev.imagery.scene import Scene
from eojev.imagery.statistics import Statistics, mean_and_deviation, picture_statistics, statistics_of_chips
from eojev.imagery.whole import whole_picture
from eojev.sources.chip import Chip
from eojev.sources.spec import SourceSpec
from eojev.sources.views import View
from eojev.tasks.state import StateWriter
from eojev.tasks.task import Task

MOST_VALUES_TOGETHER = 2**23  # Past this, as with hundreds of bands, each chip's bands are read alone.

Part = tuple[slice, slice]  # rows and columns


@dataclass(frozen=True)
class Look:
    """The pixels of one grid, from a scene for each view."""

    scenes: Sequence[Scene]
    grid: GeoBox
    pictures: tuple[np.ndarray, ...]
    masks: tuple[np.ndarray, ...]  # where each picture is valid
    valid: np.ndarray  # where all are
    statistics: Statistics = field(default_factory=dict)  # those that are known already

    @classmethod
    def at(cls, scenes: Sequence[Scene], grid: GeoBox) -> "Look":
        pictures, masks = zip(*(scene.read(grid) for scene in scenes), strict=True)
        return cls(scenes, grid, pictures, masks, np.logical_and.reduce(masks))

    def part(self, pixels: Part, grid: GeoBox) -> "Look":
        """`grid` is that of those pixels."""
        pictures = tuple(np.ascontiguousarray(picture[pixels]) for picture in self.pictures)
        return Look(self.scenes, grid, pictures, tuple(mask[pixels] for mask in self.masks), self.valid[pixels])

    def clouds(self) -> np.ndarray:
        """Where the mask of any view has cloud."""
        found = [scene.clouds(self.grid) for scene in self.scenes if scene.cloud_band]
        return np.logical_or.reduce([np.zeros_like(self.valid), *found])

    def cloud_share(self) -> float:
        with_masks = [scene for scene in self.scenes if scene.cloud_band]
        # If none has a mask, asking one for its clouds raises the error that says so.
        return max(scene.clouds(self.grid)[self.valid].mean() for scene in with_masks or self.scenes)


class Viewer:
    def __init__(
        self, spec: SourceSpec, task: Task, views: Sequence[View], examples: Mapping[str, Sequence[Scene]]
    ) -> None:
        """`examples` show each way in which the imagery is rendered. Each has a name, and a scene for every view."""
        self.views = views
        self.state_writer = StateWriter([view.name for view in views], task.presentation)
        self.renderings: list[tuple[str, Rendering]] = []
        self.appearance: dict[str, list[str]] = {}  # each way in which each view is shown
        self._spec = spec
        band_features: dict[str, FeatureSpec] = {}
        for name, scenes in examples.items():
            for view, scene in zip(views, scenes, strict=True):
                title = ", ".join(part for part in (name, view.name) if part)
                self.renderings.append((title, scene.reported(spec.cuts_chips)))
                seen = self.appearance.get(view.name, [])
                self.appearance[view.name] = sorted({*seen, *scene.appearances})
            for feature in self._measured(scenes):
                band_features.setdefault(feature.name, feature)
        # A file whose bands are unlike these gets no statistics: they would mean something else.
        self.band_features = list(band_features.values())

    def show(
        self,
        chip: Chip,
        look: Look,
        band_statistics: bool,
        *,
        counted: np.ndarray | None = None,
        shift: tuple[int, int] = (0, 0),
        pixel_metres: tuple[float, float] | None = None,
    ) -> Chip:
        """`chip` with the pictures of `look`. Its area, validity and statistics are those of its own pixels.

        `counted` marks the valid pixels whose area is this chip's to count. `shift` moves what the model sees up and to
        the left, from a gap onto the ground beside it.
        """
        scenes, grid, valid = look.scenes, look.grid, look.valid
        counted = valid if counted is None else counted
        size = pixel_metres or grids.pixel_metres(grid)
        pixel_area = grids.mean_pixel_area(grid, counted, size)
        area = None if pixel_area is None else int(np.count_nonzero(counted)) * pixel_area
        valid_fraction = np.count_nonzero(valid) / valid.size
        metres = math.sqrt(valid.size * math.prod(size)) if size else None
        chip = replace(chip, valid_fraction=valid_fraction, area_m2=area, metres=metres)
        if reason := self.why_skipped(look):
            return chip.without_data(reason)

        features = dict(look.statistics) or picture_statistics(look.pictures, valid)
        for feature, scene in self._wanted(scenes, band_statistics).items():
            if feature not in features:
                features[feature] = scene.band_statistics(grid)
        chip = replace(chip, state=self.state_writer.write(chip.state, scenes, size), features=features)
        if self._spec.cuts_chips:
            chip = replace(chip, pictures=tuple(Picture.of(_squared(pixels)) for pixels in look.pictures))
            return chip if valid.all() or self._spec.pads_with_black else _filled_with_ground(chip, look, shift)
        return replace(chip, pictures=tuple(map(Picture.of, look.pictures)))

    def look_together(
        self, scenes: Sequence[Scene], around: GeoBox, parts: Sequence[tuple[Part, GeoBox]], band_statistics: bool
    ) -> list[Look]:
        """At parts of one size, with one read of the grid `around` them and one pass over it for their statistics."""
        whole = Look.at(scenes, around)
        looks = [whole.part(pixels, grid) for pixels, grid in parts]
        shown = [at for at, look in enumerate(looks) if look.valid.any()]
        if not shown:
            return looks
        statistics = statistics_of_chips([looks[at].pictures for at in shown], [looks[at].valid for at in shown])
        for feature, scene in self._wanted(scenes, band_statistics).items():
            fits_in_memory = len(scene.measured) * whole.valid.size <= MOST_VALUES_TOGETHER
            if fits_in_memory and scene.is_stored_on(around, scene.measured.values()):
                values = scene.measurements(around)
                bands = np.concatenate([values[:, *parts[at][0]] for at in shown])
                for own, moments in zip(statistics, mean_and_deviation(bands).reshape(len(shown), -1), strict=True):
                    own[feature] = moments
        for at, own in zip(shown, statistics, strict=True):
            looks[at] = replace(looks[at], statistics=own)
        return looks

    def why_skipped(self, look: Look) -> str | None:
        if not look.valid.any():
            return "no valid pixels"
        if self._spec.min_valid and look.valid.mean() < self._spec.min_valid:
            return "too few valid pixels"
        if self._spec.max_cloud is not None and look.cloud_share() > self._spec.max_cloud:
            return "too cloudy"
        return None

    def show_whole(self, chip: Chip, scenes: Sequence[Scene], band_statistics: bool) -> Chip:
        """`chip` with any number of unrelated images, each on its own grid."""
        pictures = [whole_picture(scene) for scene in scenes]
        features = picture_statistics(pictures) if pictures else {}
        for feature in self.band_features:
            alike = [scene for scene in scenes if band_statistics and tuple(scene.measured) == feature.bands]
            if alike:
                features[feature] = np.concatenate([scene.band_statistics(scene.grid) for scene in alike])
        metres = grids.side_metres(scenes[0].grid, scenes[0].grid.shape.wh) if scenes else None
        return replace(chip, pictures=tuple(map(Picture.of, pictures)), features=features, metres=metres)

    def _wanted(self, scenes: Sequence[Scene], band_statistics: bool) -> dict[FeatureSpec, Scene]:
        measured = self._measured(scenes) if band_statistics else {}
        return {feature: scene for feature, scene in measured.items() if feature in self.band_features}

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


def _filled_with_ground(chip: Chip, look: Look, shift: tuple[int, int]) -> Chip:
    up, left = shift
    shown = Look.at(look.scenes, look.grid.translate_pix(-left, -up)) if up or left else look
    filled = map(mirrored_into_gaps, shown.pictures, shown.masks)
    return replace(
        chip.with_digest(),  # of its own pixels, which no way of filling the rest changes
        pictures=tuple(Picture.of(_squared(pixels)) for pixels in filled),
        own_pixels=np.roll(look.valid, shift, axis=(0, 1)),  # What rolls around lay in the gap, and is not valid.
    )


def _squared(pixels: np.ndarray) -> np.ndarray:
    """A chip is square on the ground, also where its pixels are not."""
    height, width, _ = pixels.shape
    if height == width:
        return pixels
    side = max(height, width)
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC))
