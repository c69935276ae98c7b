"""Labels in a spreadsheet. They find their chips by id or, where it has only its own ids, by latitude and longitude."""

import re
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
MOST_DECIMALS_TRUSTED = 4  # of a degree: about 10 m


def sheet_of_text(origin: str, text: str, question: str | None, index: ChipIndex) -> Sheet:
    table = parse_spreadsheet(origin, text, lambda cells: _has_ids(cells) or coordinate_columns(cells) is not None)
    if table is None:
        raise InputError(
            f"{origin} needs a header line with the column id (or latitude and longitude) and one for each question"
        )
    if _has_ids(table.header) and _ids_mean_chips(replace(table, rows=table.rows[:ROWS_COMPARED]), index):
        return sheets.of_spreadsheet(table, index.questions)
    return sheet_of_vectors(vectors_of_spreadsheet(table), question, index)


def _has_ids(header: list[str]) -> bool:
    return "id" in map(loosely, header)


def _ids_mean_chips(table: Spreadsheet, index: ChipIndex) -> bool:
    names = list(map(loosely, table.header))
    crs = index.manifest.crs
    if coordinate_columns(table.header) is None or "chipkey" in names or not (crs and is_on_earth(CRS(crs))):
        return True
    ids = [id.strip().removeprefix("'") for id in table.column(names.index("id"))]
    rows = pc.index_in(pa.array(ids, pa.string()), index.table["id"].combine_chunks())
    if 2 * rows.null_count > len(rows):
        return False
    # Field sites may be numbered just as footprints are.
    if all(map(str.isdecimal, ids)) and _lie_elsewhere(table, index.table["geometry"].take(rows), crs):
        raise InputError(
            f"{table.origin}: its ids are those of chips that do not lie at its coordinates. "
            "Delete the column id to label by place, or the coordinates to label by id"
        )
    return True


def _lie_elsewhere(table: Spreadsheet, chips: pa.ChunkedArray, crs: str) -> bool:
    try:
        points = points_in(table)
    except InputError:
        return False  # Coordinates in another notation say nothing against the ids.
    cells = [cell for column in coordinate_columns(table.header) or () for cell in table.column(column)]
    decimals = max((len(digits) for cell in cells for digits in re.findall(r"[.,](\d+)", cell)), default=0)
    distances = shapely.distance(reproject(shapely.from_wkb(chips.to_numpy()), crs, WGS84), points)
    is_elsewhere = distances[np.isfinite(distances)] > 10.0 ** -min(decimals, MOST_DECIMALS_TRUSTED)
    return bool(2 * is_elsewhere.sum() > len(is_elsewhere))
