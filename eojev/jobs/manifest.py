"""What a run is of. A run goes on only with the same task, model and source."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from d3_runtime import DecisionModel, Question
from eojev.errors import RunError
from eojev.imagery.grid import Grid
from eojev.imagery.rendering import Rendering, RenderOptions
from eojev.sources import Source, SourceSpec
from eojev.stored import read_stored
from eojev.task import Task


class ModelIdentity(BaseModel):
    name: str
    fingerprint: str

    @classmethod
    def of(cls, model: DecisionModel) -> "ModelIdentity":
        return cls(name=model.name, fingerprint=model.fingerprint)

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint})"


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
    state: str
    questions: dict[str, Question]
    render: RenderOptions  # as the task asked
    source: SourceSpec  # with no access tokens
    fingerprints: dict[str, str]
    renderings: list[tuple[str, Rendering]]  # as decided
    chips: int
    chip_metres: float | None
    crs: str | None
    scenes: list[SceneRecord]

    @classmethod
    def of(cls, source: Source) -> "Manifest":
        return cls(
            state=source.task.state,
            questions=dict(source.questions),
            render=source.task.render,
            source=source.spec.without_secrets(),
            fingerprints=source.fingerprints(),
            renderings=list(source.renderings),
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
        return Task(self.state, self.questions, self.render)

    def differences(self, now: "Manifest") -> Iterator[str]:
        """Each way in which `now` would give other results. Where the files lie is not one."""
        if self.model and now.model and self.model.fingerprint != now.model.fingerprint:
            yield f"the model was {self.model} and is now {now.model}"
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


def question_changes(before: Mapping[str, Question], after: Mapping[str, Question]) -> Iterator[str]:
    yield from changes("the list of questions", ", ".join(before), ", ".join(after))
    for name in (name for name in before if name in after):
        for field, words in (
            ("type", "type"),
            ("instructions", "wording"),
            ("keys", "options"),
            ("descriptions", "criteria"),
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
