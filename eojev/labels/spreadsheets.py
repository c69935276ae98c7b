"""Labels in a spreadsheet. They find their chips by id or, where it has only its own ids, by latitude and longitude."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from odc.geo import CRS

from eojev.core.errors import InputError
from eojev.core.spreadsheets import Spreadsheet, parse_spreadsheet
from eojev.imagery.projection import WGS84, is_on_earth, reproject
from eojev.labels import sheets
from eojev.labels.matching import Sheet
from eojev.labels.polygons import sheet_of_vectors
from eojev.sources.points import coordinate_columns, points_in
from eojev.sources.vector_files import vectors_of_spreadsheet
from eojev.store.chip_index import ChipIndex
from eojev.tasks.options import loosely

ROWS_COMPARED = 200
ROUNDING_DEGREES = 1e-4


def sheet_of_text(origin: str, text: str, question: str | None, index: ChipIndex) -> Sheet:
    table = parse_spreadsheet(origin, text, lambda cells: _has_ids(cells) or coordinate_columns(cells) is not None)
    if table is None:
        raise InputError(
            f"{origin} needs a header line with the column id (or latitude and longitude) and one for each question"
        )
    if _has_ids(table.header) and not _has_ids_of_its_own(table, index):
        return sheets.of_spreadsheet(table, index.questions)
    return sheet_of_vectors(vectors_of_spreadsheet(table), question, index)


def _has_ids(header: list[str]) -> bool:
    return "id" in map(loosely, header)


def _has_ids_of_its_own(table: Spreadsheet, index: ChipIndex) -> bool:
    """Field sites may be numbered as footprints are. Their places show whether the ids mean the run's chips."""
    names = list(map(loosely, table.header))
    crs = index.manifest.crs
    if coordinate_columns(table.header) is None or "chipkey" in names or not (crs and is_on_earth(CRS(crs))):
        return False
    first = replace(table, rows=table.rows[:ROWS_COMPARED])
    ids = pa.array([id.strip().removeprefix("'") for id in first.column(names.index("id"))], pa.string())
    rows = pc.index_in(ids, index.table["id"].combine_chunks())
    if 2 * rows.null_count > len(rows):
        return True
    chips = reproject(shapely.from_wkb(index.table["geometry"].take(rows).to_numpy()), crs, WGS84)
    distances = shapely.distance(chips, points_in(first))
    is_elsewhere = distances[np.isfinite(distances)] > ROUNDING_DEGREES
    return bool(2 * is_elsewhere.sum() > len(is_elsewhere))
