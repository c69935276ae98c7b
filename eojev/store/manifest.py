"""What a run is of. A run goes on only with the same task, model and source."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath
from typing import Literal

from pydantic import BaseModel, ConfigDict

from eojev.core.differences import changes, option_changes
from eojev.core.digests import short_digest
from eojev.core.features import COLOUR, TEXTURE, FeatureSpec
from eojev.imagery.grid_record import GridRecord
from eojev.imagery.grids import side_metres
from eojev.imagery.options import RenderOptions
from eojev.imagery.rendering import Rendering
from eojev.sources.base import Source
from eojev.sources.overlaps import Extent, Overlaps
from eojev.sources.spec import SourceSpec
from eojev.store.agreement import Agreement
from eojev.store.identity import (
    EncoderIdentity,
    ModelIdentity,
    Models,
    arithmetic_changes,
    encoder_changes,
    model_changes,
)
from eojev.store.plan import Plan
from eojev.tasks.presentation import Presentation
from eojev.tasks.questions import TaskQuestion, question_changes
from eojev.tasks.task import Task, TaskView


class SceneRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    grid: GridRecord
    tile: tuple[int, int] | None = None  # across and down, in pixels
    stride: tuple[int, int] | None = None
    dates: tuple[str | None, ...] = ()  # of each view
    date: str | None = None  # in a run through time. Of a pair, it is the later.
    earlier_date: str | None = None

    @classmethod
    def of(cls, source: Source, scene: int) -> "SceneRecord":
        stack = source.stacks[scene]
        tiling = source.tilings[scene] if source.tilings else None
        return cls(
            name=stack.name,
            grid=GridRecord.of(stack.grid),
            tile=tiling.size if tiling else None,
            stride=tiling.stride if tiling else None,
            dates=stack.dates,
            date=stack.date,
            earlier_date=stack.earlier_date,
        )

    @property
    def title(self) -> str:
        """Through time, its date or its two dates."""
        return " to ".join(filter(None, (self.earlier_date, self.date))) or self.name

    def describe(self) -> str:
        if self.date:
            return self.title
        dates = ", ".join(dict.fromkeys(date for date in self.dates if date))
        return f"{self.name} ({dates})" if dates else self.name


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["eojev-run"] = "eojev-run"
    version: Literal[2] = 2
    model: ModelIdentity | None = None  # None until it is loaded, and where an encoder does all the work
    encoder: EncoderIdentity | None = None  # gives the fast pass in the model's place
    plan: Plan
    escalation: ModelIdentity | None = None  # the model that a cascade asks where its head is unsure
    agreement: Agreement | None = None  # where that head is made from the model's own answers
    state: str
    questions: dict[str, TaskQuestion]
    render: RenderOptions  # as the task asked
    views: dict[str, TaskView]
    presentation: Presentation = Presentation()
    source: SourceSpec  # with no access tokens
    fingerprints: dict[str, str]
    renderings: list[tuple[str, Rendering]]  # as decided
    appearance: dict[str, list[str]]
    edge_fill: Literal["black", "ground"] = "black"  # what its chips show where there is no data
    features: list[FeatureSpec]  # all of the source's, and the model's under the plan. The parts say which are stored.
    derived_labels: dict[str, str]
    chips: int
    chip_metres: float | None
    crs: str | None
    scenes: list[SceneRecord]

    @classmethod
    def of(cls, source: Source, plan: Plan | None = None) -> "Manifest":
        return cls(
            plan=plan or Plan(),
            state=source.task.state,
            questions=dict(source.questions),
            render=source.task.render,
            views=dict(source.task.views),
            presentation=source.task.presentation,
            source=source.spec.for_storage(),
            fingerprints=source.fingerprints,
            renderings=source.viewer.renderings,
            appearance=source.viewer.appearance,
            edge_fill="black" if source.spec.pads_with_black else "ground",
            features=[COLOUR, TEXTURE, *source.viewer.band_features],
            derived_labels=dict(source.derived_labels),
            chips=len(source),
            chip_metres=source.chip_metres,
            crs=str(source.crs) if source.crs else None,
            scenes=[SceneRecord.of(source, scene) for scene in range(len(source.stacks))],
        )

    @property
    def tile(self) -> tuple[int, int] | None:
        """That of the first scene, in pixels, if the run is tiled."""
        return self.scenes[0].tile if self.scenes else None

    @property
    def task(self) -> Task:
        return Task(self.state, self.questions, self.render, self.views, self.presentation)

    @property
    def dates(self) -> list[str]:
        """In order. Empty unless the run goes through time."""
        return sorted({scene.date for scene in self.scenes if scene.date})

    @property
    def sites(self) -> list[int]:
        """For each scene, the first that is the same ground at any date."""
        first: dict[GridRecord, int] = {}
        return [first.setdefault(each.grid, scene) if each.date else scene for scene, each in enumerate(self.scenes)]

    @property
    def view_identities(self) -> list[list[str]]:
        """For each scene and view, its date or else the fingerprint of its files."""
        found = []
        for number, scene in enumerate(self.scenes):
            fingerprints = [self.fingerprints[title] for title, _ in self.renderings_of(number)]
            found.append([date or files for files, date in zip_longest(fingerprints, scene.dates)])
        return found

    def renderings_of(self, scene: int) -> list[tuple[str, Rendering]]:
        views = len(self.renderings) // len(self.scenes)
        return self.renderings[scene * views : (scene + 1) * views]

    @property
    def chip_sizes(self) -> list[float]:
        """In metres: of each scene's tiles, or else the usual one, where the source has any."""
        sizes = [side_metres(scene.grid.to_geobox(), scene.tile) for scene in self.scenes if scene.tile]
        return [size for size in sizes or [self.chip_metres] if size]

    def overlaps(self) -> Overlaps:
        return Overlaps([Extent(scene.name, scene.grid.to_geobox(), scene.dates) for scene in self.scenes])

    def describe_imagery(self) -> str:
        """Such as `a.tif (2024-05-01) and 3 more`."""
        names = [PurePath(location.partition("?")[0]).name for location in self.source.locations]
        if self.scenes:
            names = [scene.describe() for scene in self.scenes]
        first, *others = names or ["images in memory"]
        imagery = f"{first} and {len(others):,} more" if others else first
        return f"an area of {imagery}" if self.source.aoi else imagery

    @property
    def pads_with_black(self) -> bool:
        """Such a run may also have counted ground twice. Resuming it mends both."""
        return self.edge_fill == "black"

    @property
    def models(self) -> Models:
        return Models(self.model, self.encoder, self.escalation)

    @property
    def has_fixed_overlays(self) -> bool:
        """With `--escalate`, the run's head and policy decided who answered, so its parts hold their work."""
        return self.escalation is not None and self.agreement is None

    @property
    def cascade(self) -> str | None:
        """With `--agree`, a fingerprint of the model that was asked, and of what decided where."""
        if not (self.agreement and self.escalation):
            return None
        decisive = self.agreement.head, self.agreement.threshold, self.agreement.sample
        return short_digest(repr((self.escalation.fingerprint, str(self.escalation.arithmetic), *decisive)))

    def with_models(self, models: Models) -> "Manifest":
        given = self.plan.model_features(models.model.fingerprint) if models.model else []
        if models.encoder:
            given = [*(spec for spec in given if spec.kind != "fast"), models.encoder.spec]
        return self.model_copy(update={**models._asdict(), "features": [*self.features, *given]})

    def with_arithmetic_of(self, earlier: "Manifest") -> "Manifest":
        if self.model is None or earlier.model is None:
            return self
        model = self.model.model_copy(update={"arithmetic": earlier.model.arithmetic})
        return self.model_copy(update={"model": model})

    def differences(self, now: "Manifest") -> Iterator[str]:
        """Each way in which `now` would give other results. Where the files lie is not one."""
        yield from model_changes(self.model, now.model)
        yield from arithmetic_changes(self.model, now.model)
        yield from changes("the work done for each chip", str(self.plan), str(now.plan))
        yield from changes("the state", self.state, now.state)
        yield from self.presentation.differences(now.presentation)
        yield from changes("the list of questions", ", ".join(self.questions), ", ".join(now.questions))
        yield from question_changes(self.questions, now.questions)
        yield from self.source_differences(now)
        computed = [spec for spec in self.features if self.plan.band_statistics or not spec.bands]
        yield from feature_changes(computed, now.features)

    def cascade_differences(self, now: "Manifest", *, is_loaded: bool) -> Iterator[str]:
        """In the encoder and the cascade. `is_loaded` says whether `now` names its models yet."""
        if is_loaded:
            yield from encoder_changes(self.encoder, now.encoder)
            if bool(self.encoder) != bool(now.encoder):
                yield from changes("the encoder", self.encoder and self.encoder.name, now.encoder and now.encoder.name)
        if now.agreement and not (self.plan.asked or self.escalation):
            return  # The features of a fast pass are where `--agree` begins.
        yield from changes("--agree", self.agreement and self.agreement.share, now.agreement and now.agreement.share)
        if is_loaded:
            yield from _escalation_changes(self.escalation, now.escalation)

    def source_differences(self, now: "Manifest") -> Iterator[str]:
        yield from self.input_differences(now)
        yield from self.rendering_differences(now)
        for record, again in zip(self.scenes, now.scenes, strict=False):
            if record.grid.to_geobox() != again.grid.to_geobox():
                yield f"{record.name} has another size or position"

    def input_differences(self, now: "Manifest") -> Iterator[str]:
        yield from option_changes(self.source, now.source, ["tile", "stride", "margin", "min_valid", "max_cloud"])
        yield from changes("the views", ", ".join(self.source.names), ", ".join(now.source.names))
        if list(self.fingerprints) != list(now.fingerprints):
            yield from changes("the source", ", ".join(self.fingerprints), ", ".join(now.fingerprints))
        else:
            for name, digest in self.fingerprints.items():
                if now.fingerprints[name] != digest:
                    yield f"the source has changed: {name}"
        yield from changes("the number of chips", self.chips, now.chips)

    def rendering_differences(self, now: "Manifest") -> Iterator[str]:
        for (name, before), (_, after) in zip(self.renderings, now.renderings, strict=False):
            if before.model_dump(exclude={"reasons"}) != after.model_dump(exclude={"reasons"}):
                yield from changes(f"the rendering of {name}", before.describe(), after.describe())


def feature_changes(before: Iterable[FeatureSpec], after: Iterable[FeatureSpec]) -> Iterator[str]:
    """Features of the same name that are taken in another way. Another encoder is for `model_changes` to name."""
    by_name = {spec.name: spec for spec in after}
    for was in before:
        now = by_name.get(was.name, was)
        if replace(now, encoder=was.encoder) != was:
            what = "the bands" if was.bands else f"the feature {was.name}"
            yield from changes(what, was.describe(), now.describe())


def _escalation_changes(before: ModelIdentity | None, after: ModelIdentity | None) -> Iterator[str]:
    if before and after and before.fingerprint == after.fingerprint:
        yield from (f"--escalate: {each}" for each in arithmetic_changes(before, after))
    elif before or after:
        yield "--escalate, or the model that it asks, has changed"
