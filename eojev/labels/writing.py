"""Labels as the CSV file that every command reads."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.files import replacing
from eojev.core.spreadsheets import write_spreadsheet
from eojev.store.chip_index import ChipIndex
from eojev.store.chip_keys import KEY_COLUMN


def write_label_file(labels: pa.Table, index: ChipIndex, path: Path) -> None:
    """A line for each label, since a chip's questions may have been drawn in different ways."""
    labels = labels.sort_by("chip")
    rows = pc.index_in(labels["chip"], index.table["chip"].combine_chunks())
    by_question = [pc.if_else(pc.equal(labels["question"], name), labels["label"], None) for name in index.questions]
    columns = [index.table["id"].take(rows), *by_question, labels["draw"], index.keys_at(rows).texts()]
    with replacing(path) as partial:
        write_spreadsheet(pa.table(columns, ["id", *index.questions, "draw", KEY_COLUMN]), partial)
