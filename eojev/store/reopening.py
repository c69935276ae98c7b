"""A stored run's imagery, opened again to show its chips to a person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eojev.core.errors import InputError
from eojev.imagery.options import RenderOptions
from eojev.imagery.rendering import Rendering
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.inputs import Input, SourceLike
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.sources.views import views_of
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.vector_copies import stored_vectors
from eojev.tasks.task import Task


@dataclass(frozen=True)
class Reopened:
    """A run that padded its chips with black was also rendered by other rules. Its ground is shown by today's."""

    source: Source
    manifest: Manifest
    is_rendered_alike: bool

    @classmethod
    def of(
        cls, manifest: Manifest, folder: RunFolder, moved_to: SourceLike | None = None, inputs: tuple[Input, ...] = ()
    ) -> "Reopened":
        """The imagery must be unchanged. It is at `moved_to`, or else in `inputs`, or else where the manifest says."""
        spec = manifest.source
        if moved_to is not None:
            spec = spec.with_inputs(moved_to)
        elif inputs:
            spec = spec.model_copy(update={"inputs": inputs})
        footprints = stored_vectors(spec.footprints, folder.footprints_file)
        spec = spec.model_copy(update={"footprints": footprints, "aoi": stored_vectors(spec.aoi, folder.aoi_file)})
        task = manifest.task
        if manifest.pads_with_black:
            spec = _as_recorded(spec, task, manifest)
        source = open_source(spec, task)
        now = Manifest.of(source)
        differences = manifest.input_differences if manifest.pads_with_black else manifest.source_differences
        for difference in differences(now):
            raise InputError(f"the imagery is not that of the run: {difference}")
        return cls(source, manifest, not any(manifest.rendering_differences(now)))

    def check_chip(self, chip: Chip, row: Mapping[str, Any]) -> None:
        if not self.is_of_the_run(chip, row):
            raise InputError(f"cannot show {chip.id}: {chip.message or 'its pixels are not those that the run saw'}")

    def is_of_the_run(self, chip: Chip, row: Mapping[str, Any]) -> bool:
        """Whether `chip` shows the ground that the model saw for `row`."""
        if chip.status != "ok":
            return self.manifest.pads_with_black and chip.status == "nodata"
        if chip.digest == row["digest"]:
            return True
        has_gaps = any(share is not None and share < 1 for share in (chip.valid_fraction, row["valid_fraction"]))
        return self.manifest.pads_with_black and (has_gaps or not self.is_rendered_alike)


def _as_recorded(spec: SourceSpec, task: Task, manifest: Manifest) -> SourceSpec:
    """With what was guessed then, and would be asked for now: Sentinel-2's offset, and the bands of a stack."""
    guesses = [_guessed_in(rendering) for _, rendering in manifest.renderings]
    if not any(guesses):
        return spec
    views = views_of(spec, task)
    render = dict(spec.render)
    for number, view in enumerate(views):
        guess, *others = guesses[number :: len(views)]
        if guess and all(other == guess for other in others):
            render[view.source] = guess.overridden_by(render.get(view.source))
    return spec.model_copy(update={"render": render})


def _guessed_in(rendering: Rendering) -> RenderOptions | None:
    if str(rendering.sensor).startswith("sentinel2") and rendering.scale != 1:
        return RenderOptions(offset=rendering.offset)
    if rendering.sensor is None and rendering.curve in ("stretch", "linear"):
        return RenderOptions(bands=tuple(str(position + 1) for position in rendering.positions))
    return None
