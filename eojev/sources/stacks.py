"""A run's products as stacks: one for each scene or, through time, one for each date on a grid that all share."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import shapely
from odc.geo.geobox import GeoBox

from eojev.core.errors import InputError
from eojev.imagery import grids
from eojev.imagery.mosaic import Mosaic, common_grid, ground_of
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
    return _named_apart(series)


def pairs_of(series: Sequence[SceneStack], is_earlier: Sequence[bool]) -> list[SceneStack]:
    """Each date with the one before it. `is_earlier` says for each view which of the two it shows."""
    pairs = []
    for earlier, later in pairwise(series):
        if earlier.grid == later.grid:
            scenes = tuple((earlier if shows else later).scenes[view] for view, shows in enumerate(is_earlier))
            pair = replace(later, scenes=scenes, earlier_date=earlier.date)
            pairs.append(replace(pair, name=pair.time))
    return _named_apart(pairs)


def stacks_of_named(
    products: Mapping[str, Sequence[Product]], views: Sequence[View], area: GeoBox | None
) -> list[SceneStack]:
    """One, unless some of the sources have several dates. Any other source is then shown beside each of those."""
    shown = [(product, view) for view in views for product in products[view.source]]
    scenes = iter(scenes_of([product for product, _ in shown], [view.options for _, view in shown], area))
    of_views = [[next(scenes) for _ in products[view.source]] for view in views]
    timelines = list(map(_timeline, of_views))
    grid = common_grid(of_views[0])
    stacks = []
    for date in _shared_dates(timelines, views):
        own = tuple(timeline.get(None) or timeline[date] for timeline in timelines)
        for scene in own[1:]:
            _check_same_ground(own[0], grid, scene)
        stacks.append(SceneStack(date or " and ".join(products), own, grid, date))
    return stacks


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
    return tuple(map(Mosaic.of, zip(*(stack.scenes for stack in stacks), strict=True)))


def _timeline(scenes: Sequence[Scene]) -> dict[str | None, Scene]:
    """By date, or under None if they are of one time."""
    stacks = [SceneStack.of(Path(scene.product.name).stem, [scene]) for scene in scenes]
    if not is_a_series(stacks):
        _overlaps_of(stacks).refuse_unclear_dates()
        return {None: Mosaic.of(scenes)}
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


def _named_apart(stacks: Sequence[SceneStack]) -> list[SceneStack]:
    names = _numbered_where_alike([stack.name for stack in stacks])
    return [replace(stack, name=name) for stack, name in zip(stacks, names, strict=True)]


def _numbered_where_alike(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}-{number}" for number, name in enumerate(names, 1)]


def _check_same_ground(first: Scene, grid: GeoBox, other: Scene) -> None:
    pair = f"{first.product.name} and {other.product.name}"
    if grid.crs is None or other.grid.crs is None:
        if grid != other.grid:
            raise InputError(f"{pair} cannot be aligned: they need a CRS each, or no CRS and the same size")
        return
    outline = shapely.make_valid(grids.outline_on(grid, other.grid))
    if not outline.intersection(grids.outline(other.grid)).area:
        raise InputError(f"{pair} do not overlap, so they cannot be views of the same ground")
