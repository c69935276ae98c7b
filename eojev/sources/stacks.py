"""A run's products as stacks: one for each scene or, through time, one for each date on a grid that all share."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import shapely
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.mosaic import Mosaic, check_alignable, common_grid, ground_of
from eojev.imagery.product import Product
from eojev.imagery.recipes import scenes_of
from eojev.imagery.scene import Scene
from eojev.sources.base import SceneStack
from eojev.sources.overlaps import Overlaps
from eojev.sources.views import View


def stack_of_each(products: Sequence[Product], views: Sequence[View], area: GeoBox | None) -> list[SceneStack]:
    shown = [product for product in products for _ in views]
    options = [view.options for _ in products for view in views]
    scenes = iter(scenes_of(shown, options, area))
    return [SceneStack.of(name, [next(scenes) for _ in views]) for name in _scene_names(products)]


def is_a_series(stacks: Sequence[SceneStack]) -> bool:
    return _overlaps_of(stacks).has_two_dates()


def series_of(stacks: Sequence[SceneStack]) -> list[SceneStack]:
    """From a stack for each scene: one for each site and date, in which the scenes of that date are a mosaic."""
    series = []
    for site in _overlaps_of(stacks).sites():
        by_date = _by_date([stacks[scene] for scene in site])
        scenes = [stack.scenes[0] for own in by_date.values() for stack in own]
        grid = common_grid(scenes)
        ground = ground_of([scene.grid for scene in scenes], grid) if grid.crs else None
        if ground and ground.covers(grids.outline(grid)):
            ground = None
        for date, own in by_date.items():
            series.append(SceneStack(own[0].name if len(own) == 1 else date, _mosaics(own), grid, date, ground))
    return named_apart(series)


def stacks_of_named(
    products: Mapping[str, Sequence[Product]], views: Sequence[View], area: GeoBox | None, *, are_whole: bool
) -> list[SceneStack]:
    """One, unless some sources have several dates, or several images that are no mosaic.

    A source with just one is shown beside each of those.
    """
    shown = [(product, view) for view in views for product in products[view.source]]
    scenes = iter(scenes_of([product for product, _ in shown], [view.options for _, view in shown], area))
    of_views = [[SceneStack.of(name, [next(scenes)]) for name in _scene_names(products[view.source])] for view in views]
    are_apart = are_whole or not all(stack.grid.crs for own in of_views for stack in own)
    if are_apart and max(map(len, of_views)) > 1 and not any(map(is_a_series, of_views)):
        stacks = _by_position(of_views, views)
    else:
        grid = common_grid([stack.scenes[0] for stack in of_views[0]])
        timelines = list(map(_timeline, of_views))
        stacks = []
        for date in _shared_dates(timelines, views):
            own = tuple(timeline.get(None) or timeline[date] for timeline in timelines)
            stacks.append(SceneStack(date or " and ".join(products), own, grid, date))
    for stack in stacks:
        for scene in stack.scenes[1:]:
            _check_same_ground(stack.scenes[0], stack.grid, scene)
    return stacks


def _by_position(of_views: Sequence[Sequence[SceneStack]], views: Sequence[View]) -> list[SceneStack]:
    """The first image of each view, then the second of each, and so on."""
    longest = max(of_views, key=len)
    for own, view in zip(of_views, views, strict=True):
        if len(own) not in (1, len(longest)):
            raise InputError(
                f"{view.source} has {len(own)} images, and another source {len(longest)}; they go in pairs"
            )
    return [
        SceneStack.of(stack.name, [own[at % len(own)].scenes[0] for own in of_views])
        for at, stack in enumerate(longest)
    ]


def _overlaps_of(stacks: Sequence[SceneStack]) -> Overlaps:
    return Overlaps([stack.extent for stack in stacks])


def _by_date(stacks: Sequence[SceneStack]) -> dict[str, list[SceneStack]]:
    """The earliest first."""
    by_date = defaultdict(list)
    for stack in stacks:
        if stack.extent.date is None:
            raise InputError(
                f"{stack.name} has no date, and the other scenes are several dates of one ground. "
                "Put its date in its name, such as a_20230601.tif"
            )
        by_date[stack.extent.date].append(stack)
    return dict(sorted(by_date.items()))


def _mosaics(stacks: Sequence[SceneStack]) -> tuple[Scene, ...]:
    """One for each view."""
    _overlaps_of(stacks).refuse_unclear_dates()
    return tuple(map(Mosaic.of, zip(*(stack.scenes for stack in stacks), strict=True)))


def _timeline(stacks: Sequence[SceneStack]) -> dict[str | None, Scene]:
    """From a stack for each scene of one view: its scenes by date, or under None if they are of one time."""
    if not is_a_series(stacks):
        return {None: _mosaics(stacks)[0]}
    return {date: _mosaics(own)[0] for date, own in _by_date(stacks).items()}


def _shared_dates(timelines: Sequence[Mapping[str | None, Scene]], views: Sequence[View]) -> list[str | None]:
    changing = {view.source: list(timeline) for view, timeline in zip(views, timelines, strict=True)}
    changing = {source: dates for source, dates in changing.items() if dates != [None]}
    if not changing:
        return [None]
    first, dates = next(iter(changing.items()))
    for other, own in changing.items():
        if own != dates:
            example = min(map(str, set(own) ^ set(dates)))
            raise InputError(f"only one of {first} and {other} has {example}; give both the same dates, or just one")
    return dates


def _scene_names(products: Sequence[Product]) -> list[str]:
    return _numbered_where_alike([Path(product.name).stem for product in products])


def named_apart(stacks: Sequence[SceneStack]) -> list[SceneStack]:
    names = _numbered_where_alike([stack.name for stack in stacks])
    return [replace(stack, name=name) for stack, name in zip(stacks, names, strict=True)]


def _numbered_where_alike(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}-{number}" for number, name in enumerate(names, 1)]


def _check_same_ground(first: Scene, grid: GeoBox, other: Scene) -> None:
    pair = f"{first.product.name} and {other.product.name}"
    check_alignable([grid, other.grid], pair)
    if grid.crs is None:
        return
    outline = shapely.make_valid(grids.outline_on(grid, other.grid))
    if not outline.intersection(grids.outline(other.grid)).area:
        raise InputError(f"{pair} do not overlap, so they cannot be views of the same ground")
