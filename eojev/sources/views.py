"""Which pictures the model gets of each chip: one for each named source, or those that the task lists."""

from collections.abc import Sequence
from typing import NamedTuple

from eojev.core.errors import InputError
from eojev.imagery.options import RenderOptions
from eojev.sources.spec import ALL_VIEWS, SourceSpec
from eojev.tasks.task import Task

UNNAMED = ""


class View(NamedTuple):
    name: str  # what the state calls the picture
    source: str
    options: RenderOptions


def views_of(spec: SourceSpec, task: Task, sources: Sequence[str] | None = None) -> list[View]:
    """`sources` are the names of the imagery at hand, by default those in `spec`."""
    sources = spec.names if sources is None else sources
    for_all = task.render.overridden_by(spec.render.get(ALL_VIEWS))
    if not task.views:
        return [View(name, name, for_all.overridden_by(spec.render.get(name))) for name in sources or [UNNAMED]]

    wanted = list(dict.fromkeys(view.source for view in task.views.values() if view.source))
    example = " ".join(f"{name}=FILE" for name in wanted) or "one source, without a name"
    # What an unnamed source, and a view without one, stand for.
    default = next(iter(wanted or sources), UNNAMED)
    for name in sources:
        if name not in (default, *wanted):
            raise InputError(f"the task shows no source called {name!r}; it takes {example}")
    at_hand = sources or [default]
    views = []
    for name, view in task.views.items():
        needed = view.source or default
        if needed not in at_hand:
            if view.optional:
                continue
            raise InputError(f"the task's view {name!r} needs the source {needed!r}; it takes {example}")
        source = needed if sources else UNNAMED
        options = for_all.overridden_by(view.render).overridden_by(spec.render.get(source))
        # A view's bands are what tells it from the other views of its source.
        views.append(View(name, source, options.overridden_by(RenderOptions(bands=view.render.bands))))
    if not views:
        raise InputError(f"none of the task's views has its source; it takes {example}")
    return views
