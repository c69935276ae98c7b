"""The one prediction loop. A local run and every worker of a cluster go through `Predictor.batches`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from d3_runtime import DecisionModel, ImageEncoder, RequestError, chunks_under, distribution
from eojev.chain import ask_in_stages
from eojev.chip import Chip
from eojev.heads.head import Head
from eojev.jobs.features import feature_table, unpack_features
from eojev.jobs.plan import Plan
from eojev.questions import with_earlier
from eojev.read_ahead import read_ahead
from eojev.sources import Source
from eojev.table import ANSWER_COLUMNS, answer_columns, blank_rows, with_values
from eojev.trust.policy import Policy

MOST_PIXELS_IN_A_BATCH = 16_000_000
FEWEST_IN_A_FAST_BATCH = 16

Answers = Mapping[str, np.ndarray]  # probabilities, by question


@dataclass(frozen=True)
class Batch:
    """Finished chips, as the tables that a run stores."""

    rows: pa.Table
    features: pa.Table
    failures: list[str | None]  # for each chip, why it failed

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(
            pa.concat_tables(batch.rows for batch in batches).combine_chunks(),
            pa.concat_tables([batch.features for batch in batches], promote_options="default").combine_chunks(),
            [failure for batch in batches for failure in batch.failures],
        )


@dataclass(frozen=True)
class Cascade:
    """The head answers where the policy accepts it, and `model` is asked about the rest."""

    head: Head
    policy: Policy
    model: DecisionModel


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
        for read in _in_batches(read_ahead(self.source, indices, 2 * size, self.plan.band_statistics), size):
            chips, answers = _each_alone_on_error(self._compute, read)
            rows = _with_answers(blank_rows(chips, self.source.questions), chips, answers, self.model.name)
            features = feature_table(chips)
            if self.cascade:
                chips, rows = _escalate(self.cascade, chips, rows, features)
            yield Batch(rows, features, [chip.message if chip.status == "error" else None for chip in chips])

    def _compute(self, chips: Sequence[Chip]) -> list[tuple[Chip, Answers]]:
        features = [dict(chip.features) for chip in chips]
        for fast in [False] * (self.plan.vision and not self.plan.asked) + [True] * self.plan.fast:
            assert isinstance(self.model, ImageEncoder)
            for own, new in zip(features, self.model.image_features([c.images for c in chips], fast=fast), strict=True):
                own |= new
        chips = [replace(chip, features=own) for chip, own in zip(chips, features, strict=True)]
        return _ask(self.model, chips, lambda _: self.plan.asked)


def _ask(
    model: DecisionModel, chips: Sequence[Chip], wanted: Callable[[Chip], Collection[str]]
) -> list[tuple[Chip, Answers]]:
    """Each chip with the features that asking it gave, and its answers to the `wanted` questions."""
    narrowed = [_narrowed(chip, wanted(chip), model) for chip in chips]
    done: list[tuple[Chip, Answers]] = []
    for chip, response in zip(chips, ask_in_stages(model, narrowed), strict=True):
        answers = {name: np.array([*distribution(each).values()]) for name, each in response["answers"].items()}
        earlier = {name for question in chip.questions.values() for name in question.after}
        features = {**chip.features, **{f"answers:{name}": answers[name] for name in answers if name in earlier}}
        for question, named in response.features.items():
            features |= {f"hidden:{question}" if name == "hidden" else name: vector for name, vector in named.items()}
        done.append(
            (replace(chip, features=features), {name: answers[name] for name in answers if name in wanted(chip)})
        )
    return done


def _narrowed(chip: Chip, wanted: Collection[str], model: DecisionModel) -> Chip:
    """Where answers depend on each other's questions, asking fewer would change them."""
    needed = with_earlier(chip.questions, wanted)
    return chip if needed and model.joint_questions else replace(chip, questions=needed)


def _escalate(cascade: Cascade, chips: list[Chip], rows: pa.Table, features: pa.Table) -> tuple[list[Chip], pa.Table]:
    # From the features as stored, so that a later `apply` of the same head would decide the same.
    rows = cascade.policy.apply(cascade.head.answer(rows, [unpack_features(features, cascade.head.features)]))
    covered = pc.is_in(rows["question"], pa.array(list(cascade.head.questions)))
    is_open = pc.and_(pc.and_(covered, pc.equal(rows["status"], "ok")), pc.invert(rows["accepted"].fill_null(False)))
    unsure = defaultdict(list)
    for row in rows.select(["chip", "question"]).filter(is_open).to_pylist():
        unsure[row["chip"]].append(row["question"])
    rows = with_values(rows, np.flatnonzero(is_open.to_numpy()), dict.fromkeys((*ANSWER_COLUMNS, "message")))
    chips, answers = _each_alone_on_error(lambda some: _ask(cascade.model, some, lambda c: unsure[c.index]), chips)
    for chip in (chip for chip in chips if chip.status == "error"):
        failed = {**dict.fromkeys((*ANSWER_COLUMNS, "accepted")), "status": "error", "message": chip.message}
        rows = with_values(rows, np.flatnonzero(rows["chip"].to_numpy() == chip.index), failed)
    return chips, _with_answers(rows, chips, answers, cascade.model.name)


def _each_alone_on_error(
    compute: Callable[[Sequence[Chip]], list[tuple[Chip, Answers]]], chips: Sequence[Chip]
) -> tuple[list[Chip], list[Answers]]:
    """One chip that the model refuses, say for its length, must not fail the others."""

    def guarded(some: Sequence[Chip]) -> list[tuple[Chip, Answers]]:
        try:
            return compute(some) if some else []
        except RequestError as error:
            if len(some) == 1:
                return [(replace(some[0], status="error", message=str(error), features={}), {})]
            return [done for chip in some for done in guarded([chip])]

    computed = iter(guarded([chip for chip in chips if chip.status == "ok"]))
    pairs = [next(computed) if chip.status == "ok" else (chip, {}) for chip in chips]
    return [chip for chip, _ in pairs], [answers for _, answers in pairs]


def _with_answers(rows: pa.Table, chips: Sequence[Chip], answers: Sequence[Answers], model_name: str) -> pa.Table:
    alike: dict[Any, dict[int, np.ndarray]] = defaultdict(dict)
    asked = (
        (question, own.get(name))
        for c, own in zip(chips, answers, strict=True)
        for name, question in c.questions.items()
    )
    for position, (question, probabilities) in enumerate(asked):
        if probabilities is not None:
            alike[question][position] = probabilities
    for question, found in alike.items():
        rows = with_values(rows, np.array([*found]), answer_columns(question, np.array([*found.values()]), model_name))
    return rows


def _in_batches(chips: Iterable[Chip], size: int) -> Iterator[list[Chip]]:
    """Cut at multiples of `size`, so that a resumed run makes the same batches, and so the same rounding."""
    for _, aligned in groupby(chips, lambda chip: chip.index // size):
        yield from chunks_under(MOST_PIXELS_IN_A_BATCH, aligned, lambda chip: chip.pixels)
