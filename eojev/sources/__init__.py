"""Scenes, footprints, folders and benchmark rows: all are just numbered chips."""

from eojev.errors import InputError
from eojev.imagery.storage import suffix_of
from eojev.sources.base import Source
from eojev.sources.features import FeatureSource
from eojev.sources.files import FileSource, WholeViews
from eojev.sources.listing import list_images
from eojev.sources.rows import RowSource
from eojev.sources.spec import SourceSpec
from eojev.sources.tiles import TileSource
from eojev.task import Task

__all__ = ["Source", "SourceSpec", "open_source"]


def open_source(spec: SourceSpec, task: Task) -> Source:
    if not spec.locations:
        raise InputError("give at least one source")
    are_rows = [suffix_of(location) in (".jsonl", ".ndjson") for location in spec.locations]
    if any(are_rows):
        if not all(are_rows):
            raise InputError("JSON Lines rows cannot be mixed with other sources in one run")
        return RowSource(spec, task)
    if all(suffix_of(location) in (".h5", ".hdf5") for location in spec.locations):
        from eojev.sources.agbd import AgbdSource

        return AgbdSource(spec, task)
    if not (spec.tile or spec.features):
        return WholeViews(spec, task) if spec.names else FileSource(spec, task, list_images(spec.locations))
    scenes = spec.locations if spec.names else list(list_images(spec.locations).values())
    return (FeatureSource if spec.features else TileSource)(spec, task, scenes)
