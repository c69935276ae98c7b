"""The table that picks the kind of source for a spec."""

import pkgutil
from collections.abc import Callable

from eojev.core.errors import InputError
from eojev.imagery.hf_datasets import is_dataset
from eojev.imagery.locations import JSON_LINES_SUFFIXES, suffix_of
from eojev.sources.base import Source
from eojev.sources.spec import SourceSpec
from eojev.tasks.task import Task


def _has_a_file(*suffixes: str) -> Callable[[SourceSpec], bool]:
    return lambda spec: any(suffix_of(location) in suffixes for location in spec.locations)


# The first that fits is taken. The classes are named, not imported, since some have slow imports of their own.
SOURCE_KINDS: dict[str, Callable[[SourceSpec], object]] = {
    "eojev.sources.rows:RowSource": _has_a_file(*JSON_LINES_SUFFIXES),
    "eojev.sources.agbd:AgbdSource": _has_a_file(".h5", ".hdf5"),
    "eojev.sources.footprints:FootprintSource": lambda spec: spec.footprints,
    "eojev.sources.tiles:TileSource": lambda spec: spec.tile,
    "eojev.sources.images:WholeViews": lambda spec: spec.names or spec.pairs or spec.is_a_time_axis,
    "eojev.sources.dataset:DatasetSource": lambda spec: any(map(is_dataset, spec.objects)),
    "eojev.sources.images:ImageSource": lambda spec: spec.inputs,
}


def open_source(spec: SourceSpec, task: Task) -> Source:
    if not spec.inputs:
        raise InputError("give at least one source")
    kind = next(name for name, fits in SOURCE_KINDS.items() if fits(spec))
    return pkgutil.resolve_name(kind)(spec, task)
