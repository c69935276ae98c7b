"""`eojev.review`"""

import hashlib
import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eojev.chip import Chip
from eojev.errors import InputError
from eojev.labelling import queues
from eojev.labels import (
    CANT_TELL,
    LABELS,
    LabelsLike,
    merge_labels,
    read_labels,
    stored_labels,
    with_labels,
    without_labels,
)
from eojev.options import option_names
from eojev.pages import image_url, reopen_source, write_page
from eojev.progress import progress
from eojev.questions import TaskQuestion
from eojev.read_ahead import read_ahead
from eojev.results import Results, RunLike, open_run

log = logging.getLogger(__name__)

MOST_CHIPS = 2_000  # in one page
LONGEST_SIDE = 640


def review(
    run: RunLike,
    out: str | os.PathLike[str],
    *,
    random: int | None = None,
    uncertain: int | None = None,
    diverse: int | None = None,
    labels: LabelsLike | None = None,
    question: str | None = None,
    seed: int = 0,
    source: Any = None,
) -> int:
    """Write a page for labelling that many chips from one of the three queues. Returns how many it holds.

    Chips with `labels`, or with labels in the run, are not asked again, and the page saves those along with the new
    ones. `source` says where the imagery is, if it has moved.
    """
    chosen = {
        name: n for name, n in (("random", random), ("uncertain", uncertain), ("diverse", diverse)) if n is not None
    }
    if len(chosen) != 1 or not 0 < (count := next(iter(chosen.values()))) <= MOST_CHIPS:
        raise InputError(f"give one of --random, --uncertain and --diverse, with 1 to {MOST_CHIPS:,} chips")
    (draw,) = chosen
    results, path = open_run(run), Path(out).expanduser()
    names = [results.question_named(question)] if question else list(results.questions)
    earlier = _earlier_labels(results, labels)
    table = with_labels(without_labels(results.table), earlier)
    rows = table.filter((pc.field("status") == "ok") & pc.field("question").isin(names))
    open_rows = rows.filter(pc.field("label").is_null())
    if results.head:  # Its training chips have labels somewhere, and could not judge it anyway.
        for name in names:
            is_trained = pc.field("digest").isin(results.head.trained_on(name, directly=True))
            open_rows = open_rows.filter(~((pc.field("question") == name) & is_trained))
    if not len(needing := np.unique(open_rows["chip"].to_numpy())):
        raise InputError("no chip is left to label: each has its labels, or has no data or an error")
    labelled = np.setdiff1d(rows.filter(pc.field("label").is_valid())["chip"].to_numpy(), needing)
    if draw == "random":
        results.refuse_unfinished()
        if failed := results.statuses().get("error"):
            log.warning("%d chips failed and cannot be drawn. If you mend them later, extend the audit.", failed)
        queue = queues.random_queue(results, np.union1d(needing, labelled), needing, count, seed)
    elif draw == "uncertain":
        queue = queues.uncertain_queue(open_rows, count)
    else:
        queue = queues.diverse_queue(results, needing, labelled, count, seed)
    items = _items(results, rows, queue, needing, source)
    identity = results.manifest.model_dump_json(include={"fingerprints", "questions", "scenes", "chips"})
    named = table.filter(pc.field("label").is_valid() | pc.field("chip").isin(queue))
    keys = dict(zip(named["id"].to_pylist(), results.keys_of(named), strict=True))
    data = {
        "chipKeys": [pair for pair in keys.items() if pair[1]],
        "key": hashlib.sha256((identity + str(pc.sum(results.table["digest"]))).encode()).hexdigest()[:16],
        "draw": draw,
        "fileName": f"{path.stem}-labels.csv",
        "cantTell": CANT_TELL,
        "columns": list(results.questions),
        "questions": [[name, _describe(results.questions[name])] for name in names],
        "earlier": table.select(["id", "question", "label", "draw"]).filter(pc.field("label").is_valid()).to_pylist(),
        "chips": items,
    }
    write_page("review.html", path, run=results.path.resolve().name, data=data)
    return int(np.isin(queue, needing).sum())


def _earlier_labels(results: Results, labels: LabelsLike | None) -> pa.Table:
    own = stored_labels(results.table)
    if not len(results.table.filter(pc.field("label").is_null() & (pc.field("status") == "ok"))):
        applied = results.folder.applied("labels")
        own = pq.read_table(applied) if applied.exists() else LABELS.empty_table()
        if len(own) < len(stored_labels(results.table)):
            log.warning("The source labels every chip already. The page asks for a second opinion, and changes none.")
    return merge_labels([own, *([] if labels is None else [read_labels(labels, results)])], results)


def _items(results: Results, rows: pa.Table, queue: np.ndarray, needing: np.ndarray, moved_to: Any) -> list[Any]:
    by_chip = defaultdict(list)
    for row in rows.filter(pc.field("chip").isin(queue)).to_pylist():
        by_chip[row["chip"]].append(row)
    source, shown = reopen_source(results.manifest, moved_to), np.intersect1d(queue, needing)
    views = [view.name for view in source.views]
    items = {index: {"id": by_chip[index][0]["id"], "asks": []} for index in queue}
    for chip in progress(read_ahead(source, shown), "Chips", total=len(shown), delay=2):
        if chip.status != "ok" or chip.digest != by_chip[chip.index][0]["digest"]:
            raise InputError(f"cannot show {chip.id}: {chip.message or 'its pixels are not those that the run saw'}")
        captions = views + [""] * len(chip.images)
        items[chip.index] |= {
            "state": chip.state,
            "images": [
                [image_url(image, LONGEST_SIDE), name] for image, name in zip(chip.images, captions, strict=False)
            ],
            "asks": [_ask(row, chip, results) for row in by_chip[chip.index] if row["label"] is None],
        }
    return list(items.values())


def _ask(row: dict[str, Any], chip: Chip, results: Results) -> dict[str, Any]:
    shown = {key: row[key] for key in ("question", "answer", "value", "low", "high", "calibration")}
    own = chip.questions[row["question"]]
    shown["probabilities"] = row["probabilities"] and [round(p, 3) for p in row["probabilities"]]
    return shown | ({} if own == results.questions[row["question"]] else {"own": _describe(own)})


def _describe(question: TaskQuestion) -> dict[str, Any]:
    names = ["no", "yes"] if question.type == "noul" else option_names(question)
    notes = [None] * len(names) if question.type == "score" else question.descriptions
    number = question.number and {"unit": question.number.unit, "signed": question.number.floor < 0}
    options = list(zip(question.keys, names, notes, strict=True))
    return {"type": question.kind, "instructions": question.instructions, "options": options, "number": number}
