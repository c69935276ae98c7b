"""The data that the review page's script reads."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.digests import short_digest
from eojev.core.progress import progress
from eojev.labelling.asks import answer_json, question_json
from eojev.labelling.cards import Json, card_of
from eojev.labelling.queues import Candidates
from eojev.labels.columns import CANT_TELL, RANDOM_DRAW
from eojev.overlays.view import RunView
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.reopening import Reopened


def page_data(candidates: Candidates, table: pa.Table, queue: np.ndarray, draw: str, imagery: Reopened) -> Json:
    """`table` has the labels that the page saves along with its own."""
    view = candidates.view
    has_a_label = pc.field("label").is_valid()
    saved = table.filter(has_a_label | pc.field("chip").isin(queue))
    chip_keys = dict(zip(saved["id"].to_pylist(), view.keys_of(saved).texts().to_pylist(), strict=True))
    return {
        "runKey": _storage_key(view),
        "draw": draw,
        "chipKeys": list(chip_keys.items()),
        "cantTell": CANT_TELL,
        "columns": list(view.questions),
        "questions": [question_json(name, view.questions[name]) for name in candidates.questions],
        "earlier": table.select(["id", "question", "label", "draw"]).filter(has_a_label).to_pylist(),
        "chips": _chips(candidates, queue, imagery, is_blind=draw == RANDOM_DRAW),
    }


def _storage_key(view: RunView) -> str:
    """The browser keeps unsaved labels under it, so it depends on nothing that a later release may add."""
    scene_fields = {"__all__": {"name", "grid", "tile", "stride"}}
    fields: Any = {"questions": True, "fingerprints": True, "chips": True, "scenes": scene_fields}
    newer: Any = {"questions": {"__all__": {"ignore": True, "number": {"overflows"}}}}
    run = view.manifest.model_dump_json(include=fields, exclude=newer)
    return short_digest(run + str(pc.sum(view.table["digest"])))


def _chips(candidates: Candidates, queue: np.ndarray, imagery: Reopened, is_blind: bool) -> list[Json]:
    """One that has its labels already is listed, but has no pictures and asks nothing."""
    rows_of = defaultdict(list)
    for row in candidates.rows.filter(pc.field("chip").isin(queue)).to_pylist():
        rows_of[row["chip"]].append(row)
    items: dict[int, Json] = {index: {"id": rows_of[index][0]["id"], "asks": []} for index in queue}
    shown = np.intersect1d(queue, candidates.needing)
    for chip in progress(read_ahead(imagery.source, shown), "Chips", total=len(shown), delay=2):
        rows = rows_of[chip.index]
        imagery.check_chip(chip, rows[0])
        asks = [_ask(row, chip, candidates.view, is_blind) for row in rows if row["label"] is None]
        items[chip.index] = card_of(chip, imagery.source) | {"asks": asks}
    return list(items.values())


def _ask(row: Mapping[str, Any], chip: Chip, view: RunView, is_blind: bool) -> Json:
    """A blind page does not hold the answers at all, so no label can be changed to suit one."""
    name = row["question"]
    ask = {"question": name, "answer": None if is_blind else answer_json(row)}
    if chip.questions[name] != view.questions[name]:
        ask["own"] = question_json(name, chip.questions[name])
    return ask
