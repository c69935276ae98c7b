"""A task: the state, the questions and the rendering that every chip of a run shares."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from d3_runtime import RequestError, render_value, unknown_name
from eojev.documents import read_document
from eojev.errors import InputError
from eojev.imagery.rendering import RenderOptions
from eojev.imagery.whole import render_options
from eojev.questions import Questions, parse_task_questions

BUNDLED = {path.stem: path for path in sorted(Path(__file__).with_name("tasks").glob("*.yaml"))}
KEYS = ("state", "render", "views", "questions")
LABEL_FILE_COLUMNS = ("id", "draw", "chip_key")


@dataclass(frozen=True)
class TaskView:
    """One of several pictures of each chip."""

    source: str | None
    optional: bool  # left out when its source is not given
    render: RenderOptions


@dataclass(frozen=True)
class Task:
    state: str = ""  # may hold {gsd}, {sensor} and {date}
    questions: Questions = field(default_factory=dict)
    render: RenderOptions = field(default_factory=RenderOptions)
    views: Mapping[str, TaskView] = field(default_factory=dict)

    @classmethod
    def load(cls, task: "TaskLike") -> "Task":
        """From a dict, a YAML or JSON file, or the name of a bundled task."""
        if isinstance(task, Task):
            return task
        if isinstance(task, Mapping):
            return cls._parse(task, "the task")
        path = Path(task).expanduser()
        if not path.is_file():
            if str(task) not in BUNDLED:
                raise InputError(
                    f"there is no file {task}, and as a bundled task: {unknown_name('name', str(task), BUNDLED)}"
                )
            path = BUNDLED[str(task)]
        return cls._parse(read_document(path), str(task))

    @classmethod
    def _parse(cls, raw: Any, origin: str) -> "Task":
        try:
            if not isinstance(raw, Mapping):
                raise InputError("a task is a mapping with state and questions")
            for key in raw:
                if key not in KEYS:
                    raise InputError(unknown_name("key", key, KEYS))
            questions = parse_task_questions(raw.get("questions"))
            for name in questions:
                if name.casefold() in LABEL_FILE_COLUMNS:
                    raise InputError(f"a question cannot be called {name!r}: label files use that column")
            if not isinstance(render := raw.get("render") or {}, Mapping):
                raise InputError("render is a mapping, such as {sensor: sentinel2-l2a}")
            return cls(render_value(raw.get("state")), questions, render_options(**render), _views(raw.get("views")))
        except (InputError, RequestError) as error:
            raise InputError(f"{origin}: {error}") from None


def _views(raw: Any) -> dict[str, TaskView]:
    if not isinstance(raw, Mapping | None) or not all(
        isinstance(view, Mapping | None) for view in (raw or {}).values()
    ):
        raise InputError("views maps names to renderings, such as {infrared: {bands: [nir, red, green]}}")
    views = {}
    for name, view in (raw or {}).items():
        render = dict(view or {})
        source, optional = render.pop("source", None), str(render.pop("optional", False)).lower()
        if optional not in ("true", "false") or not isinstance(source, str | None):
            raise InputError(f"view {name!r}: source is a name, and optional is true or false")
        views[str(name)] = TaskView(source, optional == "true", render_options(**render))
    return views


TaskLike = Task | Mapping[str, Any] | str | os.PathLike[str]
