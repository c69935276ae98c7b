"""A request's pictures with what their files say, so that a head or a policy can judge them as it does a run's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from d3_runtime import Picture
from eojev.core.features import FeatureSpec
from eojev.imagery.grids import side_metres
from eojev.imagery.rendering import EIGHT_BIT
from eojev.imagery.scene import Scene
from eojev.imagery.statistics import picture_statistics
from eojev.imagery.whole import whole_picture_and_mask
from eojev.sources.chip import Chip


@dataclass(frozen=True, eq=False, repr=False)
class Sighting(Picture):
    valid: np.ndarray | None = None
    appearance: str = EIGHT_BIT
    metres: float | None = None  # its side on the ground
    cloud_share: float = 0.0
    band_statistics: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)  # by the bands' names

    @classmethod
    def of_scene(cls, scene: Scene, wanted: Collection[FeatureSpec]) -> "Sighting":
        pixels, valid = whole_picture_and_mask(scene)
        grid, bands = scene.grid, tuple(scene.measured)
        is_measured = bands and any(spec.bands == bands for spec in wanted)
        return cls(
            **vars(Picture.of(pixels)),
            valid=valid,
            appearance=scene.rendering.appearance(),
            metres=side_metres(grid, grid.shape.wh),
            cloud_share=scene.clouds(grid)[valid].mean() if scene.cloud_band and valid.any() else 0.0,
            band_statistics={bands: scene.band_statistics(grid)} if is_measured else {},
        )


def sightings_of(pictures: Sequence[Picture]) -> list[Sighting]:
    """Of a picture that came with no file, nothing more is known."""
    return [each if isinstance(each, Sighting) else Sighting(**vars(each)) for each in pictures]


def with_statistics(chip: Chip, wanted: Collection[FeatureSpec], view_names: Sequence[str]) -> Chip:
    """`chip`, which has its pictures, with all that a run would measure of it without a model."""
    sightings = sightings_of(chip.pictures)
    if not sightings:
        return chip
    valid = _valid_in_all(sightings)
    valid_fraction = 1.0 if valid is None else float(valid.mean())
    features = picture_statistics([each.pixels for each in sightings], valid if valid_fraction else None)
    by_view = dict(zip(view_names, sightings, strict=False))
    for spec in wanted:
        # Two dates have the same bands, so the view that is named after the source comes first.
        named = [by_view[spec.source]] if spec.source in by_view else []
        found = [each.band_statistics[spec.bands] for each in named or sightings if spec.bands in each.band_statistics]
        if found:
            features[spec] = found[0]
    return replace(chip, valid_fraction=valid_fraction, metres=sightings[0].metres, features=features)


def _valid_in_all(sightings: Sequence[Sighting]) -> np.ndarray | None:
    masks = [each.valid for each in sightings if each.valid is not None]
    have_one_shape = len({each.pixels.shape for each in sightings}) == 1
    return np.logical_and.reduce(masks) if masks and have_one_shape else None
