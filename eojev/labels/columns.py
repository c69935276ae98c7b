"""A run's labels, as a table of their own and as columns of its rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.store.chip_index import ChipIndex
from eojev.store.table import option_numbers, positions_of, with_values
from eojev.tasks.questions import TaskQuestion

# A row with no label is a chip that an audit drew, and that was left blank.
LABELS = pa.schema({"chip": pa.int64(), "question": pa.string(), "label": pa.string(), "draw": pa.string()})
CANT_TELL = "can't tell"
RANDOM_DRAW = "random"
UNCERTAIN_DRAW = "uncertain"
DIVERSE_DRAW = "diverse"
PICKED_DRAW = "picked"  # by a person, or from an audit that no longer counts
QUEUE_DRAWS = (UNCERTAIN_DRAW, DIVERSE_DRAW, PICKED_DRAW)
DRAWN_ELSEWHERE = "elsewhere"  # at random, but from other chips than this run's
BIASED_DRAWS = (*QUEUE_DRAWS, DRAWN_ELSEWHERE)


def labels_in(table: pa.Table) -> pa.Table:
    return table.select(LABELS.names).filter(pc.field("label").is_valid())


def with_labels(table: pa.Table, labels: pa.Table) -> pa.Table:
    """`table` with `labels` over its own. Those of chips that it does not have yet are passed over."""
    positions = np.full(len(labels), -1)
    for question in pc.unique(labels["question"]).to_pylist():
        own = positions_of(labels, question)
        positions[own] = positions_of(table, question, labels["chip"].to_numpy()[own])
    found = labels.filter(positions >= 0)
    positions = positions[positions >= 0]
    label = pc.coalesce(found["label"], table["label"].take(positions))
    return with_values(table, positions, {"label": label, "draw": found["draw"]})


def with_only_labels(table: pa.Table, labels: pa.Table) -> pa.Table:
    cleared = with_values(table, np.arange(len(table)), {"label": None, "draw": None})
    return with_labels(cleared, labels)


def merge_labels(tables: Sequence[pa.Table], index: ChipIndex, *, later_wins: bool = False) -> pa.Table:
    """One label for each chip and question. A label counts as randomly drawn if any copy of it was."""
    labels = pa.concat_tables([LABELS.empty_table(), *tables])
    labels = labels.append_column("is_random", pc.equal(labels["draw"], RANDOM_DRAW))
    summaries = [
        ("label", "first"),
        ("label", "last"),
        ("label", "count_distinct"),
        ("draw", "last"),
        ("is_random", "any"),
    ]
    merged = labels.group_by(["chip", "question"], use_threads=False).aggregate(summaries)
    clashes = merged.filter(pc.field("label_count_distinct") > 1)
    if len(clashes) and not later_wins:
        (first,) = clashes.slice(0, 1).to_pylist()
        id = index.table["id"][pc.index(index.table["chip"], first["chip"]).as_py()]
        raise InputError(
            f"{len(clashes)} label(s) contradict another, such as {first['question']} of {id}: "
            f"{first['label_first']!r} and {first['label_last']!r}. Correct one, or use `eojev apply --relabel`"
        )
    draw = pc.if_else(merged["is_random_any"].fill_null(False), RANDOM_DRAW, merged["draw_last"])
    return pa.table([merged["chip"], merged["question"], merged["label_last"], draw], schema=LABELS)


def truth_of(rows: pa.Table, question: TaskQuestion) -> np.ndarray:
    """Each label as its option's number, or as a value. NaN for no label, and for "can't tell"."""
    labels = rows["label"]
    if question.number:
        return pc.if_else(pc.equal(labels, CANT_TELL), None, labels).cast(pa.float64()).to_numpy()
    numbers = option_numbers(labels, question, rows["options"])
    return np.where(numbers < 0, np.nan, numbers)


def is_drawn_at_random(rows: pa.Table) -> np.ndarray:
    return pc.equal(rows["draw"], RANDOM_DRAW).fill_null(False).to_numpy()
