"""What a run is of. A run goes on only with the same task, model and source."""

import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from d3_runtime import Arithmetic, DecisionModel
from eojev.errors import RunError
from eojev.imagery.grid import Grid
from eojev.imagery.rendering import Rendering, RenderOptions
from eojev.jobs.plan import Plan
from eojev.questions import Questions, TaskQuestion
from eojev.sources import Source, SourceSpec
from eojev.stored import read_stored
from eojev.task import Task, TaskView


class ModelIdentity(BaseModel):
    name: str
    fingerprint: str
    # Written only when set, so that a policy without them keeps the fingerprint that a cascade knows it by.
    arithmetic: Arithmetic | None = Field(default=None, exclude_if=operator.not_)
    joint_questions: bool = Field(default=False, exclude_if=operator.not_)

    @classmethod
    def of(cls, model: DecisionModel) -> "ModelIdentity":
        return cls(
            name=model.name,
            fingerprint=model.fingerprint,
            arithmetic=model.arithmetic,
            joint_questions=model.joint_questions,
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint})"


class Escalation(BaseModel):
    """A cascade's rows depend on all three, so they cannot change afterwards."""

    model: ModelIdentity
    head: str
    policy: str

    @property
    def fingerprints(self) -> tuple[str, str, str]:
        return self.model.fingerprint, self.head, self.policy


class SceneRecord(BaseModel):
    name: str
    grid: dict[str, Any]
    tile: tuple[int, int] | None = None  # across and down, in pixels
    stride: tuple[int, int] | None = None

    def to_grid(self) -> Grid:
        return Grid.from_json(self.grid)


class Manifest(BaseModel):
    format: Literal["eojev-run"] = "eojev-run"
    version: Literal[1] = 1
    model: ModelIdentity | None = None
    plan: Plan
    escalation: Escalation | None = None
    state: str
    questions: dict[str, TaskQuestion]
    render: RenderOptions  # as the task asked
    views: dict[str, TaskView]
    source: SourceSpec  # with no access tokens
    fingerprints: dict[str, str]
    renderings: list[tuple[str, Rendering]]  # as decided
    appearance: dict[str, list[str]]
    band_names: dict[str, list[str]]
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
            source=source.spec.without_secrets(),
            fingerprints=source.fingerprints(),
            renderings=list(source.renderings),
            appearance=source.appearance,
            band_names=source.band_names,
            derived_labels=dict(source.derived_labels),
            chips=len(source),
            chip_metres=source.chip_metres,
            crs=source.crs.to_wkt() if source.crs else None,
            scenes=[
                SceneRecord(name=ground.name, grid=ground.grid.to_json(), **source.tiling_of(number))
                for number, ground in enumerate(source.grounds)
            ],
        )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / "manifest.json").is_file():
            raise RunError(f"{folder} is not a run: it has no manifest.json")
        return read_stored(cls, (folder / "manifest.json").read_bytes(), folder / "manifest.json")

    def task(self) -> Task:
        return Task(self.state, self.questions, self.render, self.views)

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
        if now.model:
            yield from _escalation_changes(self.escalation, now.escalation)
        yield from changes("the state", self.state, now.state)
        yield from question_changes(self.questions, now.questions)
        yield from self.source_differences(now)

    def source_differences(self, now: "Manifest") -> Iterator[str]:
        for option in ("tile", "stride", "margin", "min_valid", "max_cloud"):
            yield from changes(
                f"--{option.replace('_', '-')}", getattr(self.source, option), getattr(now.source, option)
            )
        yield from changes("the views", ", ".join(self.source.names), ", ".join(now.source.names))
        if list(self.fingerprints) != list(now.fingerprints):
            yield from changes("the source", ", ".join(self.fingerprints), ", ".join(now.fingerprints))
        else:
            changed = [name for name, digest in self.fingerprints.items() if now.fingerprints[name] != digest]
            yield from (f"the source has changed: {name}" for name in changed)
        for (name, before), (_, after) in zip(self.renderings, now.renderings, strict=False):
            if before.model_dump(exclude={"reasons"}) != after.model_dump(exclude={"reasons"}):
                yield from changes(f"the rendering of {name}", before.describe(), after.describe())
        for record, again in zip(self.scenes, now.scenes, strict=False):
            if record.to_grid() != again.to_grid():
                yield f"{record.name} has another size or position"
        yield from changes("the number of chips", self.chips, now.chips)


def model_changes(before: ModelIdentity | None, after: ModelIdentity | None) -> Iterator[str]:
    if before and after and before.fingerprint != after.fingerprint:
        yield f"the model was {before} and is now {after}"


def arithmetic_changes(before: ModelIdentity | None, after: ModelIdentity | None) -> Iterator[str]:
    if before is None or after is None or after.arithmetic is None:
        return
    if before.arithmetic:
        yield from changes("the arithmetic", before.arithmetic, after.arithmetic)
    else:  # Its dtype may have been any, but nothing was quantised before records were kept.
        yield from changes("--quantize", None, after.arithmetic.quantize)


def _escalation_changes(before: Escalation | None, after: Escalation | None) -> Iterator[str]:
    if before and after and before.fingerprints == after.fingerprints:
        yield from (f"--escalate: {each}" for each in arithmetic_changes(before.model, after.model))
    elif before or after:
        yield "--escalate, or the model, head or policy that it uses, has changed"


def question_changes(before: Questions, after: Questions) -> Iterator[str]:
    yield from changes("the list of questions", ", ".join(before), ", ".join(after))
    for name in (name for name in before if name in after):
        for field, words in (
            ("kind", "type"),
            ("instructions", "wording"),
            ("keys", "options"),
            ("descriptions", "criteria"),
            ("after", "earlier questions"),
        ):
            if getattr(before[name], field) != getattr(after[name], field):
                yield from changes(
                    f"the {words} of question {name!r}", getattr(before[name], field), getattr(after[name], field)
                )
                break


def changes(what: str, before: Any, after: Any) -> Iterator[str]:
    def shown(value: Any) -> str:
        return "not set" if value in (None, "") else repr(value) if isinstance(value, str) else str(value)

    if before != after:
        yield f"{what}: was {shown(before)}, now {shown(after)}"
