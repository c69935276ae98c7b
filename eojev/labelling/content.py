"""The data that the review page's script reads."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.digests import short_digest
from eojev.core.progress import progress
from eojev.export.pages import image_url
from eojev.labelling.queues import Candidates
from eojev.labels.columns import CANT_TELL
from eojev.overlays.view import RunView
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.reopening import Reopened
from eojev.tasks.options import spoken_names
from eojev.tasks.questions import TaskQuestion

LONGEST_SIDE = 640
DIMMED = "(label the bright part; the grey is not this chip's ground)"
ANSWER_FIELDS = ("question", "answer", "value", "low", "high", "calibration")

Json = dict[str, Any]


def page_data(candidates: Candidates, table: pa.Table, queue: np.ndarray, imagery: Reopened) -> Json:
    """`table` has the labels that the page saves along with its own."""
    view = candidates.view
    has_a_label = pc.field("label").is_valid()
    saved = table.filter(has_a_label | pc.field("chip").isin(queue))
    chip_keys = dict(zip(saved["id"].to_pylist(), view.keys_of(saved).texts().to_pylist(), strict=True))
    return {
        "key": _storage_key(view),
        "chipKeys": list(chip_keys.items()),
        "cantTell": CANT_TELL,
        "columns": list(view.questions),
        "questions": [[name, _question(view.questions[name])] for name in candidates.questions],
        "earlier": table.select(["id", "question", "label", "draw"]).filter(has_a_label).to_pylist(),
        "chips": _chips(candidates, queue, imagery),
    }


def _storage_key(view: RunView) -> str:
    """The browser keeps unsaved labels under it, so it depends on nothing that a later release may add."""
    scene_fields = {"__all__": {"name", "grid", "tile", "stride"}}
    fields: Any = {"questions": True, "fingerprints": True, "chips": True, "scenes": scene_fields}
    newer: Any = {"questions": {"__all__": {"ignore": True, "number": {"overflows"}}}}
    run = view.manifest.model_dump_json(include=fields, exclude=newer)
    return short_digest(run + str(pc.sum(view.table["digest"])))


def _chips(candidates: Candidates, queue: np.ndarray, imagery: Reopened) -> list[Json]:
    """One that has its labels already is listed, but has no pictures and asks nothing."""
    rows_of = defaultdict(list)
    for row in candidates.rows.filter(pc.field("chip").isin(queue)).to_pylist():
        rows_of[row["chip"]].append(row)
    items: dict[int, Json] = {index: {"id": rows_of[index][0]["id"], "asks": []} for index in queue}
    shown = np.intersect1d(queue, candidates.needing)
    view_names = dict(enumerate(view.name for view in imagery.source.viewer.views))
    for chip in progress(read_ahead(imagery.source, shown), "Chips", total=len(shown), delay=2):
        rows = rows_of[chip.index]
        imagery.check_chip(chip, rows[0])
        note = "" if chip.own_pixels is None else DIMMED
        captions = [f"{view_names.get(at, '')} {note}".strip() for at in range(len(chip.pictures))]
        urls = [image_url(image, LONGEST_SIDE) for image in chip.images_to_label]
        images = list(zip(urls, captions, strict=True))
        asks = [_ask(row, chip, candidates.view) for row in rows if row["label"] is None]
        items[chip.index] |= {"state": chip.state, "images": images, "asks": asks}
    return list(items.values())


def _ask(row: Mapping[str, Any], chip: Chip, view: RunView) -> Json:
    ask = {field: row[field] for field in ANSWER_FIELDS}
    ask["probabilities"] = [round(p, 3) for p in row["probabilities"]] if row["probabilities"] else None
    own_wording = chip.questions[row["question"]]
    if own_wording != view.questions[row["question"]]:
        ask["own"] = _question(own_wording)
    return ask


def _question(question: TaskQuestion) -> Json:
    notes = [None] * len(question.keys) if question.type == "score" else question.descriptions
    options = list(zip(question.keys, spoken_names(question), notes, strict=True))
    quantity = question.number
    number = None
    if quantity:
        limits = [limit if math.isfinite(limit) else None for limit in (quantity.floor, quantity.ceiling)]
        number = {"unit": quantity.unit, "limits": limits, "limitsInWords": quantity.describe_limits()}
    return {"type": question.kind, "instructions": question.instructions, "options": options, "number": number}
