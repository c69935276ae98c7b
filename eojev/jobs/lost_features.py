"""Mends a run with `--agree` whose features are lost. Its answers are in other parts, and were dear."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eojev.asking.predict import Batch
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest


@dataclass(frozen=True)
class LostFeatures:
    rows: pa.Table  # of the usable chips that have none

    @classmethod
    def of(cls, folder: RunFolder, manifest: Manifest) -> "LostFeatures | None":
        if not (manifest.agreement and folder.part_files.missing()):
            return None
        parts = folder.parts(manifest, with_attributes=False)
        return cls(parts.rows.filter((pc.field("status") == "ok") & ~pc.field("chip").isin(parts.features.chips)))

    @property
    def chips(self) -> np.ndarray:
        return np.unique(self.rows["chip"].to_numpy())

    def with_their_answers(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """In place of the blank rows that encoding them again gives."""
        for batch in batches:
            kept = self.rows.filter(pc.field("chip").isin(batch.rows["chip"].unique()))
            others = batch.rows.filter(~pc.field("chip").isin(kept["chip"].unique()))
            yield replace(batch, rows=pa.concat_tables([others, kept], promote_options="default"))
