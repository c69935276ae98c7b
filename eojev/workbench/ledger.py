"""Where the work stands: the labels, the step and what can be undone. All of it follows from the journal."""

import threading
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from eojev.labels.columns import LABELS, RANDOM_DRAW
from eojev.workbench.journal import Change, Entry, Journal, Target

Step = Literal["teach", "audit", "finish"]

STEP_AFTER: dict[str, Step] = {"freeze": "audit", "resume": "audit", "stop": "finish", "void": "teach"}
# The meter tells whether the model agreed, so it counts a label only once that can no longer be undone.
UNDOABLE_IN_AN_AUDIT = 3


class Label(NamedTuple):
    label: str
    draw: str | None


class Ledger:
    """Hold `lock` from checking that an entry is allowed to adding it."""

    def __init__(self, journal: Journal, questions: Iterable[str], of_the_run: pa.Table, first_step: Step) -> None:
        self.lock = threading.RLock()
        self.id = journal.id
        self.version = 0
        self.step = first_step
        self.uses_head = True
        self.target = Target()
        self.seed = 0
        self.audits = 0  # how many were begun
        self.voids = 0
        self.is_resumed = False  # The map was seen in the middle of the present audit.
        self.spent: set[tuple[int, str]] = set()  # the chips and questions of void audits
        self.undoable: list[Entry] = []
        self.by_request: dict[str, Entry] = {}
        self._journal = journal
        self._labels: dict[str, dict[int, Label]] = {name: {} for name in questions}
        self._set(changes_in(of_the_run))
        for entry in journal.earlier:
            self._follow(entry)

    def add(self, entry: Entry) -> None:
        with self.lock:
            self._journal.add(entry)
            self._follow(entry)

    def label_of(self, chip: int, question: str) -> Label | None:
        return self._labels[question].get(chip)

    def is_audited(self, chip: int, question: str) -> bool:
        label = self.label_of(chip, question)
        return label is not None and label.draw == RANDOM_DRAW

    def labels_of(self, question: str) -> dict[int, Label]:
        with self.lock:
            return dict(self._labels[question])

    def labelled_chips(self, question: str) -> np.ndarray:
        with self.lock:
            return np.fromiter(self._labels[question], int)

    def labels(self, *, audited: bool | None = None) -> list[Change]:
        """All of them, or just those that are or are not of the audit."""
        with self.lock:
            every = [Change(chip, name, *label) for name, own in self._labels.items() for chip, label in own.items()]
        return every if audited is None else [each for each in every if (each.draw == RANDOM_DRAW) == audited]

    def sealed_audit(self) -> list[Change]:
        """The audit's labels that can no longer be undone."""
        with self.lock:
            undoable = {change for entry in self.undoable for change in entry.changes}
            return [change for change in self.labels(audited=True) if change not in undoable]

    def news_in(self, labels: Iterable[Change]) -> list[Change]:
        """Of labels that were given elsewhere, those to take: any for a chip that has none, and those of an audit.

        Chips that have a label here are often the hard ones, and an audit without them would flatter the map.
        """
        news = []
        for change in labels:
            key = change.chip, change.question
            joins_the_audit = change.draw == RANDOM_DRAW and key not in self.spent and not self.is_audited(*key)
            if joins_the_audit or self.label_of(*key) is None:
                news.append(change)
        return news

    def _follow(self, entry: Entry) -> None:
        self.version += 1
        self._set(entry.changes)
        self._follow_for_undo(entry)
        self.step = STEP_AFTER.get(entry.action, self.step)
        if entry.action == "freeze":
            self.audits += 1
            self.is_resumed = False
        elif entry.action == "resume":
            self.is_resumed = True
        elif entry.action == "void":
            self.voids += 1
            self.spent.update((change.chip, change.question) for change in entry.changes)
        self.target = entry.target or self.target
        if entry.uses_head is not None:
            self.uses_head = entry.uses_head
        if entry.seed is not None:
            self.seed = entry.seed
        if entry.request:
            self.by_request[entry.request] = entry

    def _follow_for_undo(self, entry: Entry) -> None:
        if entry.action == "label":
            self.undoable.append(entry)
            if self.step == "audit":
                del self.undoable[:-UNDOABLE_IN_AN_AUDIT]
        elif entry.action == "undo":
            self.undoable.pop()
        elif entry.action in (*STEP_AFTER, "import", "store"):
            self.undoable.clear()

    def _set(self, changes: Iterable[Change]) -> None:
        for chip, question, label, draw in changes:
            if label is None:
                self._labels[question].pop(chip, None)
            else:
                self._labels[question][chip] = Label(label, draw)


def changes_in(labels: pa.Table) -> list[Change]:
    return list(map(Change, *(labels[name].to_pylist() for name in LABELS.names)))


def table_of(changes: list[Change]) -> pa.Table:
    return pa.table(list(zip(*changes, strict=True)), schema=LABELS) if changes else LABELS.empty_table()
