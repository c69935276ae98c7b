"""A stored run's imagery, opened again to show its chips to a person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eojev.core.errors import InputError
from eojev.imagery.options import RenderOptions
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.inputs import SourceLike
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.sources.views import views_of
from eojev.store.manifest import Manifest
from eojev.tasks.task import Task


@dataclass(frozen=True)
class Reopened:
    """A run that padded its chips with black was also rendered by other rules. Its ground is shown by today's."""

    source: Source
    manifest: Manifest
    is_rendered_alike: bool

    @classmethod
    def of(cls, manifest: Manifest, moved_to: SourceLike | None = None) -> "Reopened":
        """The imagery must be unchanged."""
        spec = manifest.source if moved_to is None else manifest.source.with_inputs(moved_to)
        task = Task(manifest.state, manifest.questions, manifest.render, manifest.views)
        if manifest.pads_with_black:
            spec = _with_recorded_offsets(spec, task, manifest)
        source = open_source(spec, task)
        now = Manifest.of(source)
        differences = manifest.input_differences if manifest.pads_with_black else manifest.source_differences
        for difference in differences(now):
            raise InputError(f"the imagery is not that of the run: {difference}")
        return cls(source, manifest, not any(manifest.rendering_differences(now)))

    def is_of_the_run(self, chip: Chip, row: Mapping[str, Any]) -> bool:
        """Whether `chip` shows the ground that the model saw for `row`."""
        if chip.status != "ok":
            return self.manifest.pads_with_black and chip.status == "nodata"
        if chip.digest == row["digest"]:
            return True
        has_gaps = any(share is not None and share < 1 for share in (chip.valid_fraction, row["valid_fraction"]))
        return self.manifest.pads_with_black and (has_gaps or not self.is_rendered_alike)


def _with_recorded_offsets(spec: SourceSpec, task: Task, manifest: Manifest) -> SourceSpec:
    """Sentinel-2's offset may have been guessed where it would now be asked for."""
    offsets = [
        rendering.offset if str(rendering.sensor).startswith("sentinel2") and rendering.scale != 1 else None
        for _, rendering in manifest.renderings
    ]
    if set(offsets) <= {None}:
        return spec
    views = views_of(spec, task)
    render = dict(spec.render)
    for number, view in enumerate(views):
        own = set(offsets[number :: len(views)])
        if len(own) == 1:
            render[view.source] = render.get(view.source, RenderOptions()).overridden_by(
                RenderOptions(offset=own.pop())
            )
    return spec.model_copy(update={"render": render})
