"""Takes a run with `--agree` from its features to its answers. It goes on from whichever stage the folder is in."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from eojev.core.errors import RunError
from eojev.fitting.variety import diverse_chips
from eojev.jobs.job import Executor
from eojev.jobs.saving import ROWS_PER_PART, save_batches
from eojev.jobs.stand_in import MOST_ROUNDS, StandIn, could_pay, open_chips, round_size, usable_chips
from eojev.overlays.head import Head
from eojev.overlays.view import RunView
from eojev.sources.base import Source
from eojev.store.agreement import Agreement
from eojev.store.features import feature_table
from eojev.store.folder import RunFolder

SECONDS_PER_PART = 2  # These answers are dear, and a kill loses those that wait to be saved.


class Agreeing:
    def __init__(self, executor: Executor, source: Source, folder: RunFolder) -> None:
        self._executor = executor
        self._source = source
        self._folder = folder
        self._manifest = folder.read_manifest()

    def finish(self) -> None:
        if self._record.sample is None:
            self._draw_the_sample(self._teach())
        if not self._record.is_tested:
            self._ask("Testing the head", self._record.sample or [])
            threshold = self._stored_stand_in().certified_threshold() if self._record.head else None
            self._update(is_tested=True, threshold=threshold)
        if self._record.threshold is not None and len(open_chips(self._view().table)):
            self._save_sure_answers()
        self._ask("The rest", open_chips(self._view().table).tolist())

    def _teach(self) -> StandIn | None:
        """None where asking about everything is as cheap."""
        if not self._record.rounds:
            view = self._view()
            if not could_pay(view, self._record):
                return None
            size = round_size(usable_chips(view.table), 0)
            first = diverse_chips(view.parts.features, open_chips(view.table), np.array([], int), size, seed=0)
            self._update(rounds=[first.tolist()])
        while True:
            rounds = self._record.rounds
            self._ask(f"Teaching the head, round {len(rounds)}", self._record.taught)
            stand_in = StandIn.fitted(self._view(), self._record)
            if stand_in is None or not stand_in.should_learn_more:
                return stand_in if stand_in and stand_in.pays else None
            unsure = stand_in.unsure_chips(np.random.default_rng(len(rounds)))
            self._update(rounds=[*rounds, unsure.tolist()], forecasts=[*self._record.forecasts, stand_in.all_calls])

    def _draw_the_sample(self, stand_in: StandIn | None) -> None:
        """The head is on disk first, so nothing that the sample shows can change it."""
        if stand_in is None:
            self._update(sample=[])
            return
        stand_in.head.save(self._folder.stand_in_file)
        table = stand_in.view.table
        failed = pc.unique(table["chip"].filter(pc.equal(table["status"], "error")))
        sample = stand_in.random_chips(np.random.default_rng(MOST_ROUNDS))  # a seed that no round has used
        self._update(head=stand_in.head.fingerprint, sample=sample.tolist(), failed=failed.to_pylist())

    def _save_sure_answers(self) -> None:
        rows = self._stored_stand_in().sure_answers()
        chips = rows["chip"].to_numpy()
        # A part holds all the rows of its chips.
        starts = np.unique(np.searchsorted(chips, chips[:: 16 * ROWS_PER_PART])).tolist()
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
            self._folder.part_files.add(rows[start:end], feature_table([]))

    def _ask(self, title: str, chips: Sequence[int]) -> None:
        """For the answers that they still lack."""
        table = self._view().table
        unanswered = np.intersect1d(open_chips(table), np.array(chips, int))
        if len(unanswered):
            rows = table.filter(pc.field("chip").isin(unanswered))
            with contextlib.closing(self._executor.escalations(rows)) as batches:
                save_batches(batches, self._folder, self._source, title, len(unanswered), seconds=SECONDS_PER_PART)

    def _stored_stand_in(self) -> StandIn:
        path = self._folder.stand_in_file
        head = Head.load(path) if path.exists() else None
        if head is None or head.fingerprint != self._record.head:
            raise RunError(f"{path} is missing or changed; restore it from a copy, or use another folder")
        return StandIn(head, self._view(), self._record)

    def _view(self) -> RunView:
        """The rows as they are stored, with nothing laid over them."""
        parts = self._folder.parts(self._manifest, with_attributes=False)
        return RunView(self._manifest, parts.rows, self._folder.path, parts)

    @property
    def _record(self) -> Agreement:
        assert self._manifest.agreement is not None
        return self._manifest.agreement

    def _update(self, **fields: Any) -> None:
        self._manifest = self._manifest.model_copy(update={"agreement": self._record.model_copy(update=fields)})
        self._folder.write_manifest(self._manifest)
