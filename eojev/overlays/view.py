"""A run at one moment, and the pure function that gives the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from d3_runtime import unknown_name
from eojev.core.errors import InputError, RunError
from eojev.imagery.product import find_date
from eojev.labels.columns import LABELS, with_labels
from eojev.overlays.head import ANSWERED_BY, Head
from eojev.overlays.policy import Policy
from eojev.overlays.verdicts import judged, with_guarantees
from eojev.sources.attributes import DATE
from eojev.sources.inputs import Input, SourceLike
from eojev.store.backdrops import Backdrop
from eojev.store.chip_index import ChipIndex
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.parts import Parts
from eojev.store.reopening import Reopened
from eojev.store.scratch import Scratch
from eojev.store.table import is_unanswered, of_question
from eojev.tasks.options import option_names

STATUSES = ("ok", "nodata", "error")


@dataclass(frozen=True, eq=False, repr=False)
class RunView(ChipIndex):
    """`table` is the rows of `parts` under `head`, `policy` and `labels`. Nothing done to the folder changes it."""

    path: Path
    parts: Parts
    backdrops: Mapping[int, Backdrop] = field(default_factory=dict)  # by scene
    head: Head | None = None
    policy: Policy | None = None
    labels: pa.Table = field(default_factory=LABELS.empty_table)  # beyond those that the source brought
    inputs: tuple[Input, ...] = ()  # as this process gave them, with what is in memory and any access tokens
    scratch: Scratch | None = None  # keeps the folder of a run that was given none

    @property
    def title(self) -> str:
        return "an unsaved run" if self.scratch else self.path.resolve().name

    @property
    def chips_done(self) -> int:
        return pc.count_distinct(self.table["chip"]).as_py()

    @property
    def is_finished(self) -> bool:
        lacks_answers = self.manifest.agreement is not None and is_unanswered(self.parts.rows).any()
        return self.chips_done == self.manifest.chips and not lacks_answers

    @property
    def chips_asked(self) -> int:
        """How many a model was asked about."""
        rows = self.parts.rows
        return pc.count_distinct(rows["chip"].filter(pc.not_equal(rows["answered_by"], ANSWERED_BY))).as_py()

    def counts(self, question: str | None = None, date: str | None = None) -> dict[str, int]:
        """How many chips got each answer.

        Args:
            question: Its id. The default is the run's first.
            date: In a run through time, count only those of this one, such as `"2024-05-01"`.
        """
        name = self.question_named(question)
        if date is not None:
            date = find_date([str(date)]) or str(date)
            if date not in self.manifest.dates:
                raise InputError(f"the run has no date {date!r}; it has {', '.join(self.manifest.dates) or 'none'}")
            rows = self.table.select(["question", "answer", DATE]).filter(pc.field(DATE) == date)
            return replace(self, table=rows).counts(name)
        asked = self.questions[name]
        by_key = self.distinct("answer", name)
        by_name = {text: by_key.pop(key, 0) for key, text in zip(asked.keys, option_names(asked), strict=True)}
        return by_name | by_key  # What is left are the options of rows that word the question in their own way.

    def statuses(self) -> dict[str, int]:
        """How many chips are ok, nodata and error."""
        counted = self.table.group_by("status", use_threads=False).aggregate([("chip", "count_distinct")])
        found = {row["status"]: row["chip_count_distinct"] for row in counted.to_pylist()}
        return {status: found[status] for status in STATUSES if status in found}

    def describe(self) -> str:
        return f"{'(unsaved)' if self.scratch else self.path}: {self.describe_statuses()}"

    def describe_statuses(self) -> str:
        return ", ".join(f"{count:,} {status}" for status, count in self.statuses().items())

    def problems(self) -> dict[tuple[str, str], int]:
        """How many chips have each status and message other than ok, errors first."""
        failed = self.table.select(["status", "message", "chip"]).filter(pc.field("status") != "ok")
        counted = failed.group_by(["status", "message"], use_threads=False).aggregate([("chip", "count_distinct")])
        rows = counted.sort_by([("status", "ascending"), ("chip_count_distinct", "descending")]).to_pylist()
        return {(row["status"], row["message"]): row["chip_count_distinct"] for row in rows}

    def distinct(self, column: str, question: str) -> dict[Any, int]:
        """How many of a question's rows have each value of `column`."""
        values = of_question(self.table.select(["question", column]), question)[column].drop_null()
        return {each["values"]: each["counts"] for each in pc.value_counts(values).to_pylist()}

    def question_named(self, name: str | None) -> str:
        """`name` if the run has such a question, or by default its first."""
        if name is None:
            return next(iter(self.questions))
        if name not in self.questions:
            raise InputError(unknown_name("question", name, self.questions))
        return name

    def is_taught(self, question: str) -> bool:
        return self.head is not None and question in self.head.questions

    def is_judged(self, question: str) -> bool:
        """Whether a policy says which answers to that question are accepted."""
        return self.policy is not None and question in self.policy.rules and not self.questions[question].number

    def unanswered(self, question: str) -> dict[str, int]:
        """Why the head left usable chips without an answer, and how many."""
        rows = of_question(self.table.select(["question", "status", "message"]), question)
        return _commonest_first(rows.filter(pc.field("status") == "ok")["message"])

    def review_reasons(self, question: str) -> dict[str, int]:
        """Why the policy did not accept answers, and how many."""
        rows = of_question(self.table.select(["question", "answer", "review_reason"]), question, answered=True)
        return _commonest_first(rows["review_reason"])

    def promise(self, question: str) -> str:
        """In a few words, what stands behind the accepted answers to a question that a policy judges."""
        assert self.policy is not None
        return self.policy.promise(question, self.table, self.manifest)

    def refuse_a_lost_head(self) -> None:
        """Without it, its scores would pass for the model's, and its training chips for any others."""
        of_a_stand_in = _answers_of_a_head(self.parts.rows) if self.manifest.agreement else 0
        if self.head is None and _answers_of_a_head(self.table) > of_a_stand_in:
            raise RunError(
                f"the answers in {self.path} are those of a head, whose copy in parts/ is lost. "
                "Give it again with `eojev apply --head`, or return to the model's answers with --remove head"
            )

    def refuse_unfinished(self) -> None:
        """The chips done so far lie at one end of the source, so a sample of them says nothing of the rest."""
        if not self.is_finished:
            raise RunError(f"an audit needs the whole run, and {self.path} is unfinished; run its command again first")

    def reopened(self, moved_to: SourceLike | None = None) -> Reopened:
        return Reopened.of(self.manifest, RunFolder(self.path), moved_to, self.inputs)

    def in_memory(self) -> Self:
        """With its rows and features read, for work that comes back to them often."""
        return replace(self, parts=self.parts.in_memory())


def _answers_of_a_head(rows: pa.Table) -> int:
    return pc.sum(pc.equal(rows["answered_by"], ANSWERED_BY), min_count=0).as_py()


def _commonest_first(texts: pa.ChunkedArray) -> dict[str, int]:
    counted = pc.value_counts(texts.drop_null()).to_pylist()
    return {each["values"]: each["counts"] for each in sorted(counted, key=lambda each: -each["counts"])}


View = TypeVar("View", bound=RunView)


def overlay(view: View, head: Head | None, policy: Policy | None, labels: pa.Table) -> View:
    """The same run under this head, policy and labels, in place of its own. They must fit it: see `check_fit`."""
    table = view.parts.rows
    if head and not view.manifest.has_fixed_overlays:
        table = head.laid_over(table, view.parts.features)
    if policy:
        table = _under_the_policy(table, view, policy)
    if len(labels):
        table = with_labels(table, labels)
    return replace(view, table=table, head=head, policy=policy, labels=labels)


def with_policy(view: View, policy: Policy) -> View:
    """As `overlay`, for a view that has no policy yet. Its head need not answer again."""
    assert view.policy is None
    return replace(view, table=_under_the_policy(view.table, view, policy), policy=policy)


def _under_the_policy(table: pa.Table, view: RunView, policy: Policy) -> pa.Table:
    if not view.manifest.has_fixed_overlays:
        table = judged(table, view.parts.features, policy, view.manifest)
    return with_guarantees(table, policy, view.manifest)


def check_fit(manifest: Manifest, head: Head | None, policy: Policy | None) -> None:
    if head:
        head.check_run(manifest)
    if policy:
        policy.check_run(manifest, head)
