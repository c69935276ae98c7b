"""Which pictures the model gets of each chip: one for each named source, or those that the task lists."""

from collections.abc import Sequence
from typing import NamedTuple

from eojev.errors import InputError
from eojev.imagery.rendering import RenderOptions
from eojev.sources.spec import ALL_VIEWS, SourceSpec
from eojev.task import Task

UNNAMED = ""


class View(NamedTuple):
    name: str  # what the state calls the picture
    source: str
    options: RenderOptions


def views_of(spec: SourceSpec, task: Task, sources: Sequence[str] | None = None) -> list[View]:
    """`sources` are the names of the imagery at hand, by default those in `spec`."""
    sources = spec.names if sources is None else sources
    for_all = task.render.overridden_by(spec.render.get(ALL_VIEWS, RenderOptions()))
    if not task.views:
        return [View(name, name, for_all.overridden_by(spec.render.get(name))) for name in sources or [UNNAMED]]
    wanted = list(dict.fromkeys(view.source for view in task.views.values() if view.source))
    example = " ".join(f"{name}=FILE" for name in wanted) or "one source, without a name"
    first = next(iter(wanted or sources), UNNAMED)  # what an unnamed source, and a view without one, stand for
    if unknown := [name for name in sources if name not in (first, *wanted)]:
        raise InputError(f"the task shows no source called {unknown[0]!r}; it takes {example}")
    views = []
    for name, view in task.views.items():
        source = view.source or first
        if source not in (sources or [first]):
            if view.optional:
                continue
            raise InputError(f"the task's view {name!r} needs the source {source!r}; it takes {example}")
        source = source if sources else UNNAMED
        options = for_all.overridden_by(view.render).overridden_by(spec.render.get(source))
        # A view's bands are what tells it from the other views of its source.
        views.append(View(name, source, options.overridden_by(RenderOptions(bands=view.render.bands))))
    if not views:
        raise InputError(f"none of the task's views has its source; it takes {example}")
    return views
