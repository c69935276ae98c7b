"""The one prediction loop. A local run and every worker of a cluster go through `Predictor.batches`."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from d3_runtime import DecisionModel, chunks_under
from eojev.asking.answering import Outcome, ask, each_alone_on_error, encoded_by, with_answers
from eojev.asking.cascade import Cascade, ask_about_the_rest
from eojev.asking.encoders import Encoder
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.features import FeatureStore, feature_table, join_feature_tables
from eojev.store.plan import Plan
from eojev.store.table import blank_rows, of_chips

MOST_PIXELS_IN_A_BATCH = 16_000_000
FEWEST_IN_A_FAST_BATCH = 16


@dataclass(frozen=True)
class Batch:
    """Finished chips, as the tables that a run stores."""

    rows: pa.Table
    features: pa.Table
    failures: list[str | None]  # for each chip, why it failed

    def __len__(self) -> int:
        """In chips."""
        return len(self.failures)

    @classmethod
    def of(cls, chips: Sequence[Chip], rows: pa.Table, features: pa.Table) -> "Batch":
        return cls(rows, features, [chip.message if chip.status == "error" else None for chip in chips])

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(
            pa.concat_tables(batch.rows for batch in batches).combine_chunks(),
            join_feature_tables([batch.features for batch in batches]),
            [failure for batch in batches for failure in batch.failures],
        )


@dataclass(frozen=True)
class Predictor:
    source: Source
    plan: Plan
    model: DecisionModel | None  # None where the encoder does all that the plan holds
    encoder: Encoder | None = None
    escalation: DecisionModel | None = None
    cascade: Cascade | None = None

    @property
    def batch_size(self) -> int:
        """In chips."""
        if self.model and self.plan.vision:
            return self._chips_for(self.model, len(self.plan.asked))
        encoding = self.encoder or self.model
        return max(encoding.batch_size if encoding else 0, FEWEST_IN_A_FAST_BATCH)

    @property
    def escalation_size(self) -> int:
        """In chips."""
        return self._chips_for(self.escalation, len(self.source.questions)) if self.escalation else 1

    def batches(self, indices: Iterable[int]) -> Generator[Batch]:
        """Chips are read in threads while the model answers the batch before."""
        size = self.batch_size
        chips = read_ahead(self.source, indices, 2 * size, self.plan.band_statistics)
        for some in _in_batches(chips, size):
            yield self._finish(some)

    def escalations(self, rows: pa.Table) -> Generator[Batch]:
        """Stored rows, in the order of their chips, with the answers that they lack. Their features stay as stored."""
        assert self.escalation is not None
        size = self.escalation_size
        rows = rows.combine_chunks()
        read = read_ahead(self.source, np.unique(rows["chip"].to_numpy()), 2 * size)
        for some in chunks_under(MOST_PIXELS_IN_A_BATCH, read, lambda chip: chip.pixel_count, size):
            own_rows = of_chips(rows, some[0].index, some[-1].index)
            chips, answered = ask_about_the_rest(self.escalation, some, own_rows, self.source.questions, overrules=True)
            yield Batch.of(chips, answered, feature_table([]))

    def _chips_for(self, model: DecisionModel, questions: int) -> int:
        of_a_chip = min(questions, len(self.source.outline(0).questions))
        return max(1, model.batch_size // max(1, of_a_chip))

    def _finish(self, read: Sequence[Chip]) -> Batch:
        outcomes = each_alone_on_error(self._compute, read)
        chips = [outcome.chip for outcome in outcomes]
        rows = blank_rows(chips, self.source.questions)
        if self.model:
            rows = with_answers(rows, outcomes, self.model.name)
        features = feature_table(chips)
        if self.cascade and self.escalation:
            head = self.cascade.head
            # From the features as stored, so that a later `apply` of the same head would decide the same.
            rows = self.cascade.sure_answers(rows, FeatureStore.of_table(list(head.features), features))
            chips, rows = ask_about_the_rest(self.escalation, chips, rows, head.questions)
        return Batch.of(chips, rows, features)

    def _compute(self, chips: Sequence[Chip]) -> list[Outcome]:
        if self.encoder:
            chips = self.encoder.encoded(chips)
        if self.model is None:
            return list(map(Outcome, chips))
        if self.plan.vision and not self.plan.asked:  # Asking gives these features anyway.
            chips = encoded_by(self.model, chips, fast=False)
        if self.plan.fast and not self.encoder:
            chips = encoded_by(self.model, chips, fast=True)
        return ask(self.model, chips, [self.plan.asked] * len(chips))


def _in_batches(chips: Iterable[Chip], size: int) -> Iterator[list[Chip]]:
    """Cut at multiples of `size`, so that a resumed run makes the same batches, and so the same rounding."""
    for _, aligned in groupby(chips, lambda chip: chip.index // size):
        yield from chunks_under(MOST_PIXELS_IN_A_BATCH, aligned, lambda chip: chip.pixel_count)
