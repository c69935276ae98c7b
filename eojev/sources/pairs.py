"""Puts each date of a series beside an earlier one that shows the same ground."""

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from d3_runtime import ImageError
from eojev.imagery import grids
from eojev.imagery.arrays import nearest
from eojev.imagery.mosaic import Mosaic, ground_of
from eojev.imagery.product import Band
from eojev.imagery.scene import Scene
from eojev.sources.base import SceneStack
from eojev.sources.overlaps import are_the_same_ground
from eojev.sources.stacks import named_apart

log = logging.getLogger(__name__)

SAMPLES_ACROSS = 8
LEAST_SHARE_COVERED = 0.5


def pairs_of(series: Sequence[SceneStack], is_earlier: Sequence[bool], area: GeoBox | None) -> list[SceneStack]:
    """`is_earlier` says for each view which of the two it shows. `area` is where the chips are, if not all over."""
    partners = _partners(series, area)
    pairs = []
    for at, before in partners.items():
        earlier, later = series[before], series[at]
        scenes = tuple((earlier if shows else later).scenes[view] for view, shows in enumerate(is_earlier))
        pair = replace(later, scenes=scenes, earlier_date=earlier.date)
        pairs.append(replace(pair, name=pair.time))
    paired = {*partners, *partners.values()}
    alone = [stack.name for at, stack in enumerate(series) if at not in paired]
    if pairs and alone:
        log.warning("No other date shows the ground of %s, so the pairs leave it out.", ", ".join(alone))
    return named_apart(pairs)


def _partners(series: Sequence[SceneStack], area: GeoBox | None) -> dict[int, int]:
    """For each stack that has one, the last before it that shows its ground. Neighbouring orbits pass on other days.

    Extents cannot always tell. A cube's dates, and Sentinel-2's granules, all have one, whatever part of it they fill.
    """
    extents = [ground_of([part.grid for part in _parts_of(stack)], stack.grid) for stack in series]

    @functools.cache
    def has_data(at: int) -> np.ndarray:
        return _samples_with_data(series[at], area)

    def covers(earlier: int, later: int) -> bool:
        return has_data(earlier)[has_data(later)].sum() > LEAST_SHARE_COVERED * has_data(later).sum()

    partners = {}
    for at in range(len(series)):
        candidates = _earlier_with_its_extent(at, series, extents)
        latest = list(islice(candidates, 2))
        if len(latest) == 1:  # With no choice, no pixel need be read.
            partners[at] = latest[0]
        elif latest:
            covering = (other for other in chain(latest, candidates) if covers(other, at))
            # A few samples can miss a narrow strip, so they only choose among the candidates, and never rule all out.
            partners[at] = next(covering, latest[0])
    return partners


def _earlier_with_its_extent(
    at: int, series: Sequence[SceneStack], extents: Sequence[shapely.Geometry]
) -> Iterator[int]:
    """The latest first."""
    for other in reversed(range(at)):
        if series[other].grid == series[at].grid and are_the_same_ground(extents[other], extents[at]):
            yield other


def _parts_of(stack: SceneStack) -> Sequence[Scene]:
    scene = stack.scenes[0]
    return scene.parts if isinstance(scene, Mosaic) else [scene]


def _samples_with_data(stack: SceneStack, area: GeoBox | None) -> np.ndarray:
    """For each of some places, which are the same for all stacks on one grid, whether it has a valid pixel there."""
    region = stack.grid
    if area is not None:
        region = grids.cropped_to(region, grids.outline_on(area, region).bounds)
    return np.logical_or.reduce([_valid_samples(part.shown[0], region) for part in _parts_of(stack)])


def _valid_samples(band: Band, region: GeoBox) -> np.ndarray:
    cells = grids.shrunk_to(region, SAMPLES_ACROSS)
    if band.raster.header.has_overviews:
        return _is_valid(band, cells).ravel()
    # Without overviews, one coarse read would decode the whole file, or compute the whole cube.
    rows, cols = nearest(region.height, cells.height).tolist(), nearest(region.width, cells.width).tolist()
    return np.array([_is_valid(band, grids.window(region, col, row, 1, 1)).item() for row in rows for col in cols])


def _is_valid(band: Band, grid: GeoBox) -> np.ndarray:
    try:
        return ~np.isnan(band.raster.read([band.index], grid)[0])
    except ImageError:
        return np.ones(grid.shape.yx, bool)  # The chips there will say why.
