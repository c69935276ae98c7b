"""A task: the state, the questions and the rendering that every chip of a run shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from d3_runtime import RequestError, render_value, unknown_name
from eojev.core.errors import InputError, validating_input
from eojev.core.files import PathLike, local_file
from eojev.imagery.options import RenderOptions
from eojev.tasks.bundled import BUNDLED
from eojev.tasks.documents import read_document
from eojev.tasks.presentation import Presentation
from eojev.tasks.questions import Questions, parse_task_questions

KEYS = ("state", "render", "views", "questions", *Presentation.model_fields)
LABEL_FILE_COLUMNS = ("id", "draw", "chip_key")
VIEWS_EXAMPLE = "views maps names to renderings, such as {infrared: {bands: [nir, red, green]}}"


@dataclass(frozen=True)
class TaskView:
    """One of several pictures of each chip."""

    source: str | None
    optional: bool  # left out when its source is not given
    render: RenderOptions


@dataclass(frozen=True)
class Task:
    """What to ask about every chip, and how to show it. `Task.load` makes one."""

    state: str = ""  # may hold {gsd}, {sensor} and {date}
    questions: Questions = field(default_factory=dict)
    render: RenderOptions = field(default_factory=RenderOptions)
    views: Mapping[str, TaskView] = field(default_factory=dict)
    presentation: Presentation = field(default_factory=Presentation)

    @classmethod
    def load(cls, task: "TaskLike | None") -> "Task":
        """Read and check a task.

        Args:
            task: A dict, a YAML or JSON file, or the name of a bundled task. None gives a task with no questions.
        """
        if task is None:
            return cls()
        if isinstance(task, Task):
            return task
        if isinstance(task, Mapping):
            origin, raw = "the task", task
        else:
            origin, raw = str(task), read_document(_file_of(task))
        try:
            return _parse(raw)
        except (InputError, RequestError) as error:
            raise InputError(f"{origin}: {error}") from None


TaskLike = Task | Mapping[str, Any] | PathLike


def _file_of(task: PathLike) -> Path:
    path = local_file(task)
    if path.is_file():
        return path
    if str(task) not in BUNDLED:
        raise InputError(f"there is no file {task}, and as a bundled task: {unknown_name('name', str(task), BUNDLED)}")
    return BUNDLED[str(task)]


def _parse(raw: Any) -> Task:
    if not isinstance(raw, Mapping):
        raise InputError("a task is a mapping with state and questions")
    for key in raw:
        if key not in KEYS:
            raise InputError(unknown_name("key", key, KEYS))
    questions = parse_task_questions(raw.get("questions"))
    for name in questions:
        if name.casefold() in LABEL_FILE_COLUMNS:
            raise InputError(f"a question cannot be called {name!r}: label files use that column")
    render = raw.get("render") or {}
    if not isinstance(render, Mapping):
        raise InputError("render is a mapping, such as {sensor: sentinel2-l2a}")
    written_views = raw.get("views") or {}
    if not isinstance(written_views, Mapping):
        raise InputError(VIEWS_EXAMPLE)
    views = {str(name): _parse_view(name, view) for name, view in written_views.items()}
    with validating_input():
        presentation = Presentation(**{key: raw[key] for key in Presentation.model_fields if raw.get(key) is not None})
    return Task(render_value(raw.get("state")), questions, RenderOptions.parse(dict(render)), views, presentation)


def _parse_view(name: str, raw: Any) -> TaskView:
    if not isinstance(raw, Mapping | None):
        raise InputError(VIEWS_EXAMPLE)
    render = dict(raw or {})
    source = render.pop("source", None)
    optional = str(render.pop("optional", False)).lower()
    if optional not in ("true", "false") or not isinstance(source, str | None):
        raise InputError(f"view {name!r}: source is a name, and optional is true or false")
    return TaskView(source, optional == "true", RenderOptions.parse(render))
