"""Which answers to accept without a person, as a small JSON file."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from d3_runtime import Answer, DecisionModel, distribution, unknown_name
from eojev.core.errors import InputError
from eojev.core.files import PathLike, local_file, refuse_other_content, write_text
from eojev.core.names import counted
from eojev.overlays import statements
from eojev.overlays.arrays import are_accepted
from eojev.overlays.binding import Binding, refuse, wording
from eojev.overlays.head import ANSWERED_BY, Head
from eojev.overlays.population import Population
from eojev.overlays.rule import Rule
from eojev.overlays.scope import Scope
from eojev.store.formats import read_stored
from eojev.store.identity import ModelIdentity, arithmetic_changes, encoder_changes, load_options, model_changes
from eojev.store.manifest import Manifest
from eojev.store.table import of_question

log = logging.getLogger(__name__)

# Another machine's rounding may lift a few more answers over the threshold than were certified.
ROUNDING_TOLERANCE = 0.002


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
    scope: Scope | None = None
    cascade: str | None = None  # the fingerprint of a run with `--agree`, if it is for that run's own mix of scores

    def __str__(self) -> str:
        return "\n".join(self._lines())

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

    @property
    def max_cloud(self) -> float | None:
        """The audited run's filter."""
        return self.population.max_cloud if self.population else None

    @property
    def lacks_the_check(self) -> bool:
        """Whether it comes from an audit, and yet accepts imagery of any kind."""
        return self.max_error is not None and self.scope is None

    def threshold(self, question_id: str) -> float | None:
        """The least top probability that is accepted. None for a number, and where nothing could be certified.

        Args:
            question_id: The question's id in the policy.
        """
        return self._rule(question_id).threshold

    def accepts(self, question_id: str, answer: Mapping[str, Any]) -> bool:
        """Whether to accept one answer of `system_one`.

        An answer does not say what it was about. Only those of `eojev.load(name, policy=...)` are also held back for
        their imagery.

        Args:
            question_id: The question's id in the policy.
            answer: One of the response's `answers`.
        """
        rule, question = self._rule(question_id), self.binding.questions[question_id]
        if rule.head and _added(answer, "answered_by") != ANSWERED_BY:
            raise InputError(f"the policy certified a head's scores for {question_id!r}, not the model's own answers")
        by_key = distribution(answer)
        if answer["type"] != question.type or set(by_key) != set(question.keys):
            raise InputError(f"this is not an answer to the policy's question {question_id!r}: its options differ")
        if isinstance(answer, Answer) and not rule.any_wording and wording(answer.question) != wording(question):
            raise InputError(f"this is not an answer to the policy's question {question_id!r}: its wording differs")
        doubts = rule.doubts(np.array([[by_key[key] for key in question.keys]]), question)
        return _added(answer, "accepted") is not False and not any(map(np.any, doubts.values()))

    def check(self, model: DecisionModel, head: Head | None = None) -> None:
        """Raise unless the policy is for a model's answers, in its arithmetic.

        Args:
            model: From `eojev.load`.
            head: One that answers in the model's place.
        """
        refuse("policy", [*self._model_differences(ModelIdentity.of(model)), *self._scorer_differences(head)])

    def check_run(self, run: Manifest, head: Head | None) -> None:
        differences = [
            *self._model_differences(run.model),
            *encoder_changes(self.binding.encoder, run.encoder),
            *self.binding.differences(run),
            *self._scorer_differences(head, run.cascade),
            *self._filter_differences(run),
        ]
        refuse("policy", differences)

    def misfits(self, head: Head | None) -> list[str]:
        """The questions whose scores, with this head or none, are not those that the policy was made on."""
        found = []
        for name, rule in self.rules.items():
            now = head.fingerprint if head and name in head.questions else None
            if rule.head != now:
                found.append(f"the scores of {name!r} came from {_scorer(rule.head)}, and now from {_scorer(now)}")
        return found

    def is_audited(self, name: str, table: pa.Table, run: Manifest | None) -> bool:
        """Whether `table` holds the very chips that the question's audit was drawn from, and accepts no others."""
        audited = self.rules[name].audited
        rows = of_question(table.select(["question", "chip", "status", "digest", "accepted"]), name)
        if audited is None or not audited.are(rows, run):
            return False
        is_accepted = are_accepted(rows)
        is_outside = np.isin(rows["chip"].to_numpy(), [*audited.failed, *audited.near_training])
        return not is_accepted[is_outside].any() and is_accepted.sum() <= audited.accepted * (1 + ROUNDING_TOLERANCE)

    def promise(self, name: str, table: pa.Table, run: Manifest | None) -> str:
        """In a few words, what stands behind a question's accepted answers in `table`."""
        rule = self.rules[name]
        if self.max_error is None or self.confidence is None:
            return statements.UNCERTIFIED
        if not rule.certified:
            return statements.NOT_CERTIFIED
        if rule.audited is None:
            return statements.guarantee_for_unnamed_chips(self.max_error, self.confidence)
        if self.is_audited(name, table, run):
            return statements.guarantee(self.max_error, self.confidence)
        return statements.CARRIED_OVER

    def describe(self, name: str) -> str:
        """What calibrating found for one question."""
        if self.max_error is None or self.confidence is None:
            return statements.of_threshold(self.rules[name])
        return statements.of_audit(self.rules[name], self.binding.questions[name], self.max_error, self.confidence)

    def _lines(self) -> Iterator[str]:
        yield from (f"{name}: {self.describe(name)}" for name in self.rules)
        if self.population and any(rule.certified for rule in self.rules.values()):
            audited = f"{self.population.imagery}, {counted(self.population.chips, 'chip')}"
            yield f"This holds for {audited}. On any other imagery, the policy is carried over and unaudited."
        if self.lacks_the_check:
            yield statements.GAIN_THE_CHECK

    def _rule(self, question_id: str) -> Rule:
        if question_id not in self.rules:
            raise InputError(f"in the policy: {unknown_name('question', question_id, self.rules)}")
        return self.rules[question_id]

    def _scorer_differences(self, head: Head | None, cascade: str | None = None) -> Iterator[str]:
        yield from self.misfits(head)
        if self.cascade != cascade and any(rule.head is None for rule in self.rules.values()):
            yield "the scores of a run with --agree are its own mix of a head's and the model's, which no other has"

    def _filter_differences(self, run: Manifest) -> Iterator[str]:
        """A chip's cloud is not stored, so a cloudier one could not be held back afterwards."""
        audited, now = self.max_cloud, run.source.max_cloud
        if audited is not None and (now is None or now > audited):
            yield f"no cloudier chip than {audited:g} was audited; run with --max-cloud {audited:g}"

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


def _added(answer: Mapping[str, Any], field: str) -> Any:
    """What a head or a policy has added to an answer, in this process or on a server."""
    return answer.get(field, answer.get(f"x_{field}"))


def _scorer(head_fingerprint: str | None) -> str:
    return f"the head {head_fingerprint}" if head_fingerprint else "the model itself"
