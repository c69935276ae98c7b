"""The results table: one row for each chip and question."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyproj

from d3_runtime import Question, distribution
from eojev.chip import Chip
from eojev.files import replacing

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "question": pa.string(),
        "status": pa.string(),
        "message": pa.string(),
        "answer": pa.string(),
        "probability": pa.float64(),
        "probabilities": pa.list_(pa.float64()),
        "value": pa.float64(),
        "label": pa.string(),
        "accepted": pa.bool_(),
        "options": pa.list_(pa.string()),  # only where a row's options are not those of the run's question
        "valid_fraction": pa.float64(),
        "area_m2": pa.float64(),
        "chip": pa.int64(),
        "scene": pa.int32(),
        "row": pa.int32(),
        "col": pa.int32(),
        "geometry": pa.binary(),
    }
)


def rows_of(chip: Chip, answers: Mapping[str, Any], questions: Mapping[str, Question]) -> Iterator[dict[str, Any]]:
    """A chip that was not computed has no `answers`, and its rows hold nulls, never zeros."""
    row, col = chip.corner or (None, None)
    shared = {
        **{key: getattr(chip, key) for key in ("id", "status", "message", "valid_fraction", "area_m2", "scene")},
        **{"chip": chip.index, "row": row, "col": col, "geometry": chip.geometry and chip.geometry.wkb},
    }
    for name, question in chip.questions.items():
        fields = shared | {"question": name, "label": chip.labels.get(name)}
        if question.keys != questions[name].keys:
            fields["options"] = question.keys
        if name in answers:
            by_key = distribution(answers[name])
            top = max(question.keys, key=by_key.__getitem__)
            fields |= {
                "answer": top,
                "probability": by_key[top],
                "probabilities": [by_key[key] for key in question.keys],
                "value": answers[name].get("noul", answers[name].get("score")),
            }
        yield fields


def of_question(table: pa.Table, question: str, *, answered: bool = False) -> pa.Table:
    wanted = pc.field("question") == question
    return table.filter(wanted & (pc.field("status") == "ok") if answered else wanted)


def probability_matrix(rows: pa.Table, options: int) -> np.ndarray:
    """[rows, options]. NaN for a row with no answer, and 0 past the end of a row with fewer options."""
    lists = rows["probabilities"]
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    matrix = np.zeros((len(lengths), max(options, lengths.max(initial=0))))
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = pc.list_flatten(lists).to_numpy()
    matrix[lengths == 0] = np.nan
    return matrix


def distinct_names(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Renamed where they clash, also by letter case alone, as they would in a GeoPackage or on some file systems."""
    seen, result = {name.casefold() for name in taken}, []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.casefold())
        result.append(candidate)
    return result


def write_parquet(table: pa.Table, crs: str | None, path: Path) -> None:
    """GeoParquet where there is a geometry column."""
    if "geometry" in table.column_names:
        column = {"encoding": "WKB", "geometry_types": [], "crs": pyproj.CRS(crs).to_json_dict()}
        geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
        table = table.replace_schema_metadata({"geo": json.dumps(geo)})
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd")
