"""Labels that are in memory: data frames, with or without geometry, and dicts by id or of shapes."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import shapely
from odc.geo import CRS

from d3_runtime import unknown_name
from eojev.core.errors import InputError
from eojev.core.optional import is_instance
from eojev.labels import sheets
from eojev.labels.matching import Sheet
from eojev.labels.polygons import sheet_of_vectors
from eojev.labels.spreadsheets import sheet_of_text
from eojev.sources.vector_objects import vectors_of
from eojev.store.chip_index import ChipIndex

ORIGIN = "the labels"


def sheet_of_frame(frame: Any, index: ChipIndex) -> Sheet:
    geometry = getattr(frame, "active_geometry_name", None) or "geometry"
    if geometry in getattr(frame, "columns", ()):
        if not _names_its_chips(frame, index):
            return _by_place(frame, index)
        frame = frame.drop(columns=geometry)
    return sheet_of_text(ORIGIN, frame.to_csv(index="id" not in frame), None, index)


def sheet_of_dict(labels: Mapping[Any, Any], index: ChipIndex) -> Sheet:
    """{id: label}, {id: {question: label}}, {label: shapes} or {question: {label: shapes}}."""
    if _holds_shapes(labels):
        if len(index.questions) > 1:
            raise InputError(f"say which question the shapes label, as in {{{next(iter(index.questions))!r}: {{...}}}}")
        labels = dict.fromkeys(index.questions, labels)
    elif not any(map(_holds_shapes, labels.values())):
        return sheets.of_records(ORIGIN, labels.items(), index.questions)
    import pandas  # It is slow to import.

    frames = []
    for question, by_label in labels.items():
        if question not in index.questions:
            raise InputError(f"{ORIGIN}: {unknown_name('question', question, index.questions)}")
        if not isinstance(by_label, Mapping):
            raise InputError(f"{ORIGIN}: give {question} a dict of shapes by label")
        for label, shapes in by_label.items():
            if is_instance(shapes, "geopandas", "GeoSeries") and shapes.crs:
                shapes = shapes.to_crs(4326)
            frames.append(pandas.DataFrame({"geometry": _listed(shapes), question: str(label)}))
    return _by_place(pandas.concat(frames, ignore_index=True), index)


def _by_place(frame: Any, index: ChipIndex) -> Sheet:
    if not index.manifest.crs:
        raise InputError("shapes cannot label this run: its chips have no place on a map")
    return sheet_of_vectors(vectors_of(frame, ORIGIN, CRS(index.manifest.crs)), None, index)


def _holds_shapes(given: object) -> bool:
    values = given.values() if isinstance(given, Mapping) else ()
    return any(isinstance(each, shapely.Geometry) for value in values for each in _listed(value)[:1])


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]


def _names_its_chips(frame: Any, index: ChipIndex) -> bool:
    """Mere numbers do not, since field sites may be numbered just as footprints are."""
    if "id" not in frame and frame.index.name != "id":
        return False
    ids = [str(id) for id in frame.get("id", frame.index)]
    are_known = pc.all(pc.is_in(pa.array(ids, pa.string()), index.table["id"].combine_chunks())).as_py()
    return not index.manifest.crs or (are_known and not all(map(str.isdecimal, ids)))
