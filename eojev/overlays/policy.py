"""Which answers to accept without a person, as a small JSON file."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from d3_runtime import DecisionModel, Question, distribution, unknown_name
from eojev.core.errors import InputError
from eojev.core.files import PathLike, local_file, refuse_other_content, write_text
from eojev.imagery.rendering import EIGHT_BIT
from eojev.overlays.binding import Binding, refuse
from eojev.overlays.head import Head
from eojev.overlays.rule import Rule, percent
from eojev.store.formats import read_stored
from eojev.store.identity import ModelIdentity, arithmetic_changes, load_options, model_changes
from eojev.store.manifest import Manifest
from eojev.store.table import positions_of, with_values
from eojev.tasks.state import StateWriter

log = logging.getLogger(__name__)


class Population(BaseModel):
    """The run that an audit was drawn from."""

    model_config = ConfigDict(frozen=True)

    fingerprints: dict[str, str]
    chips: int
    min_valid: float
    max_cloud: float | None

    @classmethod
    def of(cls, run: Manifest) -> "Population":
        source = run.source
        return cls(
            fingerprints=run.fingerprints, chips=run.chips, min_valid=source.min_valid, max_cloud=source.max_cloud
        )


class Policy(BaseModel):
    """Says which answers to accept. `eojev.calibrate` makes one."""

    model_config = ConfigDict(frozen=True)

    format: Literal["eojev-policy"] = "eojev-policy"
    version: Literal[2] = 2
    max_error: float | None = None  # None for a fixed threshold
    confidence: float | None = None
    rules: dict[str, Rule]
    binding: Binding
    population: Population | None = None

    def __str__(self) -> str:
        lines = [f"{name}: {rule.describe(self.max_error, self.confidence)}" for name, rule in self.rules.items()]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    @classmethod
    def load(cls, policy: "PolicyLike") -> "Policy":
        """Read a policy.

        Args:
            policy: A file that `save` or `eojev calibrate` wrote, in this release or an earlier one.
        """
        if isinstance(policy, Policy):
            return policy
        path = local_file(policy)
        try:
            return read_stored(cls, path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def save(self, path: PathLike) -> None:
        """Write the policy.

        Args:
            path: The JSON file.
        """
        refuse_other_content(Path(path).expanduser(), self.format)
        write_text(Path(path).expanduser(), self.model_dump_json(indent=1))

    @property
    def arithmetic(self) -> dict[str, Any]:
        """The `dtype` and `quantize` that it was certified in, as in `eojev.load(name, **policy.arithmetic)`."""
        return load_options(self.binding.model.arithmetic) if self.binding.model else {}

    def accepts(self, question_id: str, answer: Mapping[str, Any]) -> bool:
        """Whether to accept one answer of `system_one`. An answer does not say what it came from: see `check`.

        Args:
            question_id: The question's id in the policy.
            answer: One of the response's `answers`.
        """
        if question_id not in self.rules:
            raise InputError(f"in the policy: {unknown_name('question', question_id, self.rules)}")
        rule, question = self.rules[question_id], self.binding.questions[question_id]
        if rule.head:
            raise InputError(f"the policy certified a head's scores for {question_id!r}, not the model's own answers")
        by_key = distribution(answer)
        if answer["type"] != question.type or set(by_key) != set(question.keys):
            raise InputError(f"this is not an answer to the policy's question {question_id!r}: its options differ")
        probabilities = np.array([[by_key[key] for key in question.keys]])
        return bool(rule.accepts(probabilities)[0])

    def check(self, model: DecisionModel) -> None:
        """Raise unless the policy is for a model's own answers, in its arithmetic.

        Args:
            model: From `eojev.load`.
        """
        refuse("policy", [*self._model_differences(ModelIdentity.of(model)), *self.misfits(None)])

    def check_run(self, run: Manifest, head: Head | None) -> None:
        refuse("policy", [*self._model_differences(run.model), *self.binding.differences(run), *self.misfits(head)])

    def misfits(self, head: Head | None) -> list[str]:
        """The questions whose scores, with this head or none, are not those that the policy was made on."""
        found = []
        for name, rule in self.rules.items():
            now = head.fingerprint if head and name in head.questions else None
            if rule.head != now:
                found.append(f"the scores of {name!r} came from {_scorer(rule.head)}, and now from {_scorer(now)}")
        return found

    def fits_together(self, questions: Iterable[Question]) -> bool:
        """Whether a request's questions leave each other's answers as they were in the calibrated run."""
        if not self.binding.is_joint:
            return True
        certified = [_wording(each) for each in self.binding.questions.values() if not each.after]
        return [_wording(each) for each in questions] == certified

    def rule_for(self, state: str, question: Question, appearances: Sequence[str]) -> str | None:
        """The id of the policy's question, if a request asks it just as the calibrated run did."""
        is_same_state = StateWriter(list(self.binding.appearance)).could_write(state, self.binding.state)
        if not (is_same_state and self._looks_the_same(appearances)):
            return None
        for name in self.rules:
            own = self.binding.questions[name]
            if _wording(own) == _wording(question) and not own.after and not own.number:
                return name
        return None

    def laid_over(self, table: pa.Table) -> pa.Table:
        """`table` with `accepted` filled in, and with conformal intervals for numbers."""
        is_answered = table["answer"].is_valid().to_numpy()
        has_the_runs_wording = table["options"].is_null().to_numpy()
        for name, rule in self.rules.items():
            is_covered = is_answered if rule.any_wording else is_answered & has_the_runs_wording
            positions = positions_of(table, name)
            positions = positions[is_covered[positions]]
            rows = table.select(["probabilities", "low", "median", "high"]).take(positions)
            table = with_values(table, positions, rule.columns_for(rows, self.binding.questions[name]))
        return table

    def promise(self, name: str) -> str:
        """In a few words, what stands behind a question's accepted answers."""
        if self.max_error is None or self.confidence is None:
            return "an uncertified threshold"
        if not self.rules[name].certified:
            return "could not be certified"
        return f"at most {percent(self.max_error)} wrong, with {percent(self.confidence)} confidence"

    def _looks_the_same(self, appearances: Sequence[str]) -> bool:
        """A picture that arrives in 8 bits does not say how it was rendered, so that is taken on trust."""
        known = self.binding.appearance.values()
        if len(appearances) != len(known):
            return False
        return all(given == EIGHT_BIT or given in seen for given, seen in zip(appearances, known, strict=True))

    def _model_differences(self, given: ModelIdentity | None) -> Iterator[str]:
        made_for = self.binding.model
        is_unrecorded = made_for is not None and made_for.arithmetic is None
        if is_unrecorded and given and given.arithmetic and given.arithmetic.dtype != "float32":
            log.warning(
                "The policy does not say what it was certified in, and these answers are in %s. If that was on a CPU, "
                "it was float32: start a run with --policy, or load the model with **policy.arithmetic.",
                given.arithmetic,
            )
        yield from model_changes(made_for, given)
        yield from arithmetic_changes(made_for, given)


PolicyLike = Policy | PathLike


def _scorer(head_fingerprint: str | None) -> str:
    return f"the head {head_fingerprint}" if head_fingerprint else "the model itself"


def _wording(question: Question) -> tuple[dict[str, Any], tuple[str, ...]]:
    """With the keys, since dicts are equal in any order and the order of the options changes an answer."""
    return question.to_json(), question.keys
