"""All that a person can do in the workbench, and when."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from eojev.core.errors import DecisionError, InputError
from eojev.labels.columns import PICKED_DRAW, RANDOM_DRAW, with_labels
from eojev.labels.matching import label_matcher
from eojev.labels.writing import write_label_file
from eojev.overlays.view import overlay
from eojev.results.handle import Results
from eojev.workbench.answers import Answers
from eojev.workbench.auditing import Auditing, audit_candidates
from eojev.workbench.finishing import Finishing
from eojev.workbench.journal import Change, Entry, Target
from eojev.workbench.ledger import Step, changes_in, table_of
from eojev.workbench.stage import Stage, Work
from eojev.workbench.teaching import Teaching
from eojev.workbench.worker import Worker

MOST_CHIPS_AT_ONCE = 10_000
FIRST_PAINT = 1.0  # seconds. Teaching has a page to show without the worker, whose imports would slow that.


class NotNow(DecisionError):
    """The work is not where this request supposes, perhaps since another tab has moved on."""


class Bench:
    """Requests call it from many threads. Whatever it reports as done is in the journal."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.ledger = work.ledger
        self.stage = self._stage_now()
        self.worker = Worker(lambda: self.stage.catch_up(), FIRST_PAINT if self.ledger.step == "teach" else 0)

    def visible_answers(self) -> Answers | None:
        """The only way to the answers, so that an audit is blind whatever a page asks for."""
        stage = self.stage
        return None if isinstance(stage, Auditing) else stage.answers

    def label(self, request: str, step: Step, question: str, chips: Sequence[int], label: str, draw: str) -> None:
        with self.ledger.lock:
            if request in self.ledger.by_request:
                return
            self._require(step)
            if step == "audit":
                self._require_the_next_drawn(question, chips)
            elif all(self.ledger.is_audited(chip, question) for chip in chips):
                raise NotNow("the audit's labels cannot be changed, since the model's answers have been seen")
            if (draw == RANDOM_DRAW) != (step == "audit"):
                raise InputError("the labels of an audit, and no others, are drawn at random")
            chips = [chip for chip in chips if not self.ledger.is_audited(chip, question)]
            keys = self._keys_for(label, chips, question)
            changes = [Change(chip, question, key, draw) for chip, key in zip(chips, keys, strict=True)]
            before = [self._change_back(chip, question) for chip in chips]
            self._add(Entry(action="label", request=request, changes=changes, before=before))

    def undo(self, request: str, step: Step) -> list[Change]:
        """Takes back the last label, whichever tab gave it, and returns what its chips now have."""
        with self.ledger.lock:
            if request not in self.ledger.by_request:
                self._require(step)
                if not self.ledger.undoable:
                    why = "the meter has counted the earlier labels" if step == "audit" else "no label is left"
                    raise NotNow(f"nothing can be undone: {why}")
                self._add(Entry(action="undo", request=request, changes=self.ledger.undoable[-1].before))
            return self.ledger.by_request[request].changes

    def add_labels(self, labels: pa.Table) -> int:
        """Those that were given elsewhere. Returns how many of them differ from the ones that count afterwards."""
        with self.ledger.lock:
            given = changes_in(labels)
            if news := self.ledger.news_in(given):
                self._add(Entry(action="import", changes=news))
            present = [self.ledger.label_of(each.chip, each.question) for each in given]
        return sum(own is not None and own.label != each.label for own, each in zip(present, given, strict=True))

    def choose(self, uses_head: bool) -> None:
        with self.ledger.lock:
            self._require("teach")
            self._add(Entry(action="choose", uses_head=uses_head))

    def freeze(self, target: Target) -> None:
        self.work.run.refuse_unfinished()
        self.work.run.refuse_a_lost_head()
        with self._caught_up("teach"):
            answers = self.stage.answers
            assert answers is not None
            candidates = audit_candidates(answers, self.work.questions)
            if not candidates.questions:
                raise NotNow("there are no answers to certify yet; label chips of two classes or more")
            if not len(candidates.needing):
                raise NotNow(
                    "every chip has taught the head, so none is left to audit. Download the labels as they are"
                )
            files = self.work.audit_files(self.ledger.audits + 1)
            shutil.rmtree(files.folder, ignore_errors=True)  # A kill may have left part of it.
            if head := answers.view.head:
                head.save(files.head)
            if head and head is not self.work.run.head:
                write_label_file(table_of(self.ledger.labels(audited=False)), self.work.run, files.teach_labels)
            # The chips of a void audit have been seen, so each gets a shuffle of its own.
            entry = Entry(action="freeze", target=target, seed=self.work.seed + self.ledger.voids)
            self._add(entry, next_stage=lambda: Auditing(self.work, answers, candidates))

    def aim(self, target: Target) -> None:
        with self.ledger.lock:
            self._require("audit")
            self._add(Entry(action="aim", target=target))

    def stop(self) -> None:
        with self._caught_up("audit"):
            assert isinstance(self.stage, Auditing) and self.stage.answers is not None
            reading = self.stage.final_reading()
            if reading.policy is None:
                raise NotNow("the audit has no labels yet")
            files = self.work.audit_files()
            write_label_file(table_of(reading.labels), self.work.run, files.audit_labels)
            reading.policy.save(files.policy)
            audited = self.stage.answers.view
            self._add(Entry(action="stop"), next_stage=lambda: Finishing(self.work, audited))

    def resume(self) -> None:
        with self.ledger.lock:
            self._require("finish")
            if not self.ledger.audits:
                raise NotNow("the run's policy does not come from an audit in this workbench")
            self._add(Entry(action="resume"))

    def teach_again(self) -> None:
        """The audit's labels go on to teach, so they can never judge the next head."""
        with self.ledger.lock:
            if self.ledger.step == "teach":
                return
            if self.work.run.manifest.has_fixed_overlays:
                raise NotNow("the head and policy of a cascade decided who answered; start another run to change them")
            changes = [each._replace(draw=PICKED_DRAW) for each in self.ledger.labels(audited=True)]
            self._add(Entry(action="void", changes=changes))

    def settled_view(self) -> Results:
        """The run under the present head and policy, once the head has learned from every label."""
        with self._caught_up(self.ledger.step):
            answers = self.visible_answers()
        if answers is None:
            raise NotNow("the answers are hidden until the audit is stopped")
        return answers.view

    def results(self) -> Results:
        """With the labels too, as `eojev apply` would give it."""
        view = self.settled_view()
        labels = table_of(self.ledger.labels())
        if view is self.work.run:  # It came with labels laid over it, which these replace.
            return overlay(view, view.head, view.policy, labels)
        return replace(view, table=with_labels(view.table, labels), labels=labels)

    def mark_stored(self) -> None:
        """The run has the labels now, and undoing one here would not take it from there."""
        self._add(Entry(action="store"))

    def _add(self, entry: Entry, next_stage: Callable[[], Stage] | None = None) -> None:
        """If the entry ends a step, `next_stage` can start the next from what is computed already."""
        with self.ledger.lock:
            step = self.ledger.step
            self.ledger.add(entry)
            if self.ledger.step != step:
                self.stage = next_stage() if next_stage else self._stage_now()
            self.worker.wake()

    def _stage_now(self) -> Stage:
        if self.ledger.step == "audit":
            return Auditing(self.work)
        return Teaching(self.work) if self.ledger.step == "teach" else Finishing(self.work)

    @contextlib.contextmanager
    def _caught_up(self, step: Step) -> Iterator[None]:
        """Holds the ledger still at a moment when the worker has nothing left to do."""
        while True:
            self.worker.wait()
            with self.ledger.lock:
                self._require(step)
                if not self.worker.is_busy:
                    yield
                    return

    def _require(self, step: Step) -> None:
        if self.ledger.step != step:
            raise NotNow("the work has moved on to another step")

    def _require_the_next_drawn(self, question: str, chips: Sequence[int]) -> None:
        drawn = next(self.stage.proposals(question), None)
        if drawn is None or ([drawn.chip], drawn.question) != (list(chips), question):
            raise NotNow("an audit takes its chips in their drawn order, and another tab has labelled this one")

    def _change_back(self, chip: int, question: str) -> Change:
        """What would give a chip its present label again, or leave it with none."""
        present = self.ledger.label_of(chip, question)
        if present is None:
            return Change(chip, question, label=None, draw=None)
        return Change(chip, question, present.label, present.draw)

    def _keys_for(self, label: str, chips: Sequence[int], question: str) -> list[str]:
        """For each chip, since a row of JSON Lines may have options of its own."""
        options_of_chips = self.work.own[question].options_of(chips)
        keys = {}
        for options in set(options_of_chips):
            key_for = label_matcher(self.work.run.questions[question], uses_codes=False, own_options=options)
            keys[options] = key_for(label)
        if None in keys.values():
            raise InputError("the label is empty")
        return [str(keys[options]) for options in options_of_chips]
