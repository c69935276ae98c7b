"""The labelled questions of a source."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.core.errors import InputError
from eojev.core.progress import progress
from eojev.labels.columns import CANT_TELL, with_only_labels
from eojev.labels.reading import LabelsLike, read_labels
from eojev.sources.attributes import DATE
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.chip_index import ChipIndex
from eojev.store.manifest import Manifest
from eojev.store.table import blank_rows
from eojev.training.lookalikes import thumbnail

log = logging.getLogger(__name__)

NEEDED_ATTRIBUTES = ("group_id", "split", DATE)  # to match labels, and to split


@dataclass(frozen=True)
class LabelledChips:
    """One row for each labelled question. Pixels are read when they are needed."""

    source: Source
    manifest: Manifest
    rows: pa.Table
    thumbnails: dict[int, list[np.ndarray]]  # by chip

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, source: Source, labels: LabelsLike | None) -> "LabelledChips":
        manifest = Manifest.of(source)
        given, indices = None, np.arange(len(source))
        if labels is not None:  # Matched first, so that only the labelled chips of a large scene are read.
            outlines = blank_rows([source.outline(index) for index in range(len(source))], source.questions)
            outlines = _with_attributes(outlines, source)
            given = read_labels(labels, ChipIndex(manifest, outlines, file_digests=source.chip_digests))
            indices = np.unique(given["chip"].to_numpy())
        tables, thumbnails = [], {}
        for chip in progress(read_ahead(source, indices), "Reading chips", total=len(indices), delay=2):
            tables.append(blank_rows([chip], source.questions))
            thumbnails[chip.index] = list(map(thumbnail, chip.images))
        rows = pa.concat_tables(tables).combine_chunks()
        if given is not None:
            rows = with_only_labels(rows, given)
        rows = _with_attributes(rows, source)
        rows = rows.filter(pc.field("label") != CANT_TELL)  # which also drops the rows that have none
        failed = rows.filter(pc.field("status") != "ok")
        if len(failed):
            id, reason = failed["id"][0], failed["message"][0]
            log.warning("%d labels are left out, such as that of %s: %s", len(failed), id, reason)
        return cls(source, manifest, rows.filter(pc.field("status") == "ok"), thumbnails)

    def where(self, mask: np.ndarray) -> "LabelledChips":
        return replace(self, rows=self.rows.filter(mask))

    def chips(self) -> np.ndarray:
        return np.unique(self.rows["chip"].to_numpy())

    def read(self, index: int) -> Chip:
        chip = self.source.read(index)
        if chip.status != "ok":
            raise InputError(f"{chip.id} could be read before, but not now: {chip.message}")
        rows = self.rows.select(["chip", "question", "label"]).filter(pc.field("chip") == index)
        return replace(chip, labels={row["question"]: row["label"] for row in rows.to_pylist()})


def _with_attributes(rows: pa.Table, source: Source) -> pa.Table:
    for name in NEEDED_ATTRIBUTES:
        if source.attributes and name in source.attributes.column_names:
            rows = rows.append_column(name, source.attributes[name].take(rows["chip"]).cast(pa.string()))
    return rows
