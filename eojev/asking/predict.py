"""The one prediction loop. A local run and every worker of a cluster go through `Predictor.batches`."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from d3_runtime import DecisionModel, ImageEncoder, chunks_under
from eojev.asking.answering import Outcome, ask, each_alone_on_error, network_features, with_answers
from eojev.asking.cascade import Cascade
from eojev.sources.base import Source
from eojev.sources.chip import Chip
from eojev.sources.read_ahead import read_ahead
from eojev.store.features import feature_table, join_feature_tables
from eojev.store.plan import Plan
from eojev.store.table import blank_rows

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
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(
            pa.concat_tables(batch.rows for batch in batches).combine_chunks(),
            join_feature_tables([batch.features for batch in batches]),
            [failure for batch in batches for failure in batch.failures],
        )


@dataclass(frozen=True)
class Predictor:
    source: Source
    model: DecisionModel
    plan: Plan
    cascade: Cascade | None = None

    @property
    def batch_size(self) -> int:
        """In chips."""
        if not self.plan.vision:
            return max(self.model.batch_size, FEWEST_IN_A_FAST_BATCH)
        questions = min(len(self.plan.asked), len(self.source.outline(0).questions))
        return max(1, self.model.batch_size // max(1, questions))

    def batches(self, indices: Iterable[int]) -> Generator[Batch]:
        """Chips are read in threads while the model answers the batch before."""
        size = self.batch_size
        chips = read_ahead(self.source, indices, 2 * size, self.plan.band_statistics)
        for some in _in_batches(chips, size):
            yield self._finish(some)

    def _finish(self, read: Sequence[Chip]) -> Batch:
        outcomes = each_alone_on_error(self._compute, read)
        chips = [outcome.chip for outcome in outcomes]
        rows = with_answers(blank_rows(chips, self.source.questions), outcomes, self.model.name)
        features = feature_table(chips)
        if self.cascade:
            chips, rows = self.cascade.answer(chips, rows, features)
        return Batch(rows, features, [chip.message if chip.status == "error" else None for chip in chips])

    def _compute(self, chips: Sequence[Chip]) -> list[Outcome]:
        if self.plan.vision and not self.plan.asked:  # Asking gives these features anyway.
            chips = self._encoded(chips, fast=False)
        if self.plan.fast:
            chips = self._encoded(chips, fast=True)
        return ask(self.model, chips, [self.plan.asked] * len(chips))

    def _encoded(self, chips: Sequence[Chip], *, fast: bool) -> list[Chip]:
        assert isinstance(self.model, ImageEncoder)
        found = self.model.image_features([chip.pictures for chip in chips], fast=fast)
        return [chip.with_features(network_features(own, self.model)) for chip, own in zip(chips, found, strict=True)]


def _in_batches(chips: Iterable[Chip], size: int) -> Iterator[list[Chip]]:
    """Cut at multiples of `size`, so that a resumed run makes the same batches, and so the same rounding."""
    for _, aligned in groupby(chips, lambda chip: chip.index // size):
        yield from chunks_under(MOST_PIXELS_IN_A_BATCH, aligned, lambda chip: chip.pixel_count)
