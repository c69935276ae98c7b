"""The table that picks the kind of source for a spec."""

import pkgutil
from collections.abc import Callable

from eojev.core.errors import InputError
from eojev.imagery.hf_datasets import is_dataset
from eojev.imagery.locations import JSON_LINES_SUFFIXES, suffix_of
from eojev.sources.base import Source
from eojev.sources.scenes import holds_several_dates
from eojev.sources.spec import SourceSpec
from eojev.sources.views import wants_pairs
from eojev.tasks.task import Task

Fits = Callable[[SourceSpec, Task], object]


def _has_a_file(*suffixes: str) -> Fits:
    return lambda spec, _: any(suffix_of(location) in suffixes for location in spec.locations)


def _is_whole_views(spec: SourceSpec, task: Task) -> object:
    return spec.names or spec.pairs or spec.is_a_time_axis or (wants_pairs(spec, task) and holds_several_dates(spec))


# The first that fits is taken. The classes are named, not imported, since some have slow imports of their own.
SOURCE_KINDS: dict[str, Fits] = {
    "eojev.sources.rows:RowSource": _has_a_file(*JSON_LINES_SUFFIXES),
    "eojev.sources.agbd:AgbdSource": _has_a_file(".h5", ".hdf5"),
    "eojev.sources.footprints:FootprintSource": lambda spec, _: spec.footprints,
    "eojev.sources.tiles:TileSource": lambda spec, _: spec.tile,
    "eojev.sources.images:WholeViews": _is_whole_views,
    "eojev.sources.dataset:DatasetSource": lambda spec, _: any(map(is_dataset, spec.objects)),
    "eojev.sources.images:ImageSource": lambda spec, _: spec.inputs,
}


def open_source(spec: SourceSpec, task: Task) -> Source:
    if not spec.inputs:
        raise InputError("give at least one source")
    kind = next(name for name, fits in SOURCE_KINDS.items() if fits(spec, task))
    return pkgutil.resolve_name(kind)(spec, task)
