"""Which pictures the model gets of each chip: one for each named source, or those that the task lists."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from eojev.core.errors import InputError
from eojev.imagery.options import RenderOptions
from eojev.imagery.scene import Scene
from eojev.sources.spec import ALL_VIEWS, SourceSpec
from eojev.tasks.task import Task

log = logging.getLogger(__name__)

UNNAMED = ""
PAIR = ("before", "after")
EARLIER_WORDS, LATER_WORDS = ("pre", "before", "earl", "old"), ("post", "after", "late", "new")


class View(NamedTuple):
    name: str  # what the state calls the picture
    source: str
    options: RenderOptions


def views_of(spec: SourceSpec, task: Task, sources: Sequence[str] | None = None) -> list[View]:
    """`sources` are the names of the imagery at hand, by default those in `spec`."""
    sources = spec.distinct_names if sources is None else sources
    for_all = task.render.overridden_by(spec.render.get(ALL_VIEWS))
    if not task.views:
        names = dict(zip(sources, sources, strict=True)) or {UNNAMED: UNNAMED}
        if task.presentation.goes_by_order and len(sources) == len(PAIR):
            names = dict(zip(sorted(sources, key=_lateness), PAIR, strict=True))
        return [View(name, source, for_all.overridden_by(spec.render.get(source))) for source, name in names.items()]

    wanted = _sources_of(task)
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


def pair_of(task: Task) -> Sequence[str]:
    """What the earlier and the later source of a pair are called."""
    wanted = _sources_of(task)
    return sorted(wanted, key=_lateness) if len(wanted) == len(PAIR) else PAIR


def wants_pairs(spec: SourceSpec, task: Task) -> bool:
    return spec.aligns_dates and (task.presentation.pairs if spec.pairs is None else spec.pairs)


def check_two_pictures(spec: SourceSpec, task: Task, pictures: int) -> None:
    if pictures >= len(PAIR):
        return
    remedy = "give pre=FILE post=FILE, or several dates of it"
    if task.presentation.goes_by_order:
        raise InputError(f"the task compares two pictures of a place: {remedy}")
    if wants_pairs(spec, task):
        log.warning("The task compares two pictures of a place, and is asked about one: %s.", remedy)


def warn_of_no_outline(task: Task) -> None:
    """For images that are used whole."""
    if task.presentation.outline:
        log.warning("The task asks about an outline, which only --features draws. These images must have their own.")


def _sources_of(task: Task) -> list[str]:
    return list(dict.fromkeys(view.source for view in task.views.values() if view.source))


def _lateness(source: str) -> int:
    return source.lower().startswith(LATER_WORDS) - source.lower().startswith(EARLIER_WORDS)


def check_order(task: Task, scenes: Sequence[Scene]) -> None:
    """Of the scenes of a chip's pictures, as far as they record their dates."""
    if not (task.presentation.goes_by_order and scenes):
        return
    first, last = scenes[0].product.date, scenes[-1].product.date
    if first and last and first > last:
        raise InputError(f"the task takes the earlier picture first, and {first} comes after {last}")
