"""Which answers to accept without a person, as a small JSON file."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, PositiveFloat

from d3_runtime import DecisionModel, Question, distribution, unknown_name
from eojev.binding import Binding, refuse
from eojev.errors import InputError
from eojev.files import write_text
from eojev.heads.head import Head
from eojev.imagery.rendering import EIGHT_BIT
from eojev.jobs.manifest import Manifest, ModelIdentity, arithmetic_changes, model_changes
from eojev.models import load_options
from eojev.quantity import CONFORMAL, UNCALIBRATED
from eojev.sources.base import PLACEHOLDER
from eojev.stored import read_stored
from eojev.table import positions_of, probability_matrix, with_values
from eojev.trust.temperature import top_probability

log = logging.getLogger(__name__)


class Rule(BaseModel):
    """For one question. With neither a threshold nor a margin, nothing could be certified."""

    head: str | None = None  # the fingerprint of the head whose scores it is for
    any_wording: bool = False  # It was made on rows that each word the question in their own way.
    certified: bool = False
    temperature: PositiveFloat = 1.0
    threshold: float | None = Field(default=None, ge=0, le=1)  # on the top probability at that temperature
    margin: float | None = None  # added to both ends of a number's interval
    coverage: float = 0.0  # the share of the run's answers that it accepts
    labels: int = 0
    accepted_labels: int = 0
    errors: int = 0
    more_labels: int | None = None  # about how many it would take to certify
    more_would_help: bool = True

    def accepts(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return np.zeros(len(probabilities), bool)
        return top_probability(probabilities, self.temperature) >= self.threshold


class Policy(BaseModel):
    format: Literal["eojev-policy"] = "eojev-policy"
    version: Literal[1] = 1
    max_error: float | None  # None for a fixed threshold
    confidence: float | None
    rules: dict[str, Rule]
    binding: Binding

    def __str__(self) -> str:
        return "\n".join(f"{name}: {self._describe(name)}" for name in self.rules)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    @classmethod
    def load(cls, policy: "PolicyLike") -> "Policy":
        if isinstance(policy, Policy):
            return policy
        path = Path(policy).expanduser()
        try:
            return read_stored(cls, path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(Path(path).expanduser(), self.model_dump_json(indent=1))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def arithmetic(self) -> dict[str, Any]:
        """The `dtype` and `quantize` that it was certified in, as in `eojev.load(name, **policy.arithmetic)`."""
        return load_options(self.binding.model.arithmetic) if self.binding.model else {}

    def accepts(self, question_id: str, answer: Mapping[str, Any]) -> bool:
        """Whether to accept one answer of `system_one`. An answer does not say what it came from: see `check`."""
        if question_id not in self.rules:
            raise InputError(f"in the policy: {unknown_name('question', question_id, self.rules)}")
        if self.rules[question_id].head:
            raise InputError(f"the policy certified a head's scores for {question_id!r}, not the model's own answers")
        question, by_key = self.binding.questions[question_id], distribution(answer)
        if answer["type"] != question.type or set(by_key) != set(question.keys):
            raise InputError(f"this is not an answer to the policy's question {question_id!r}: its options differ")
        return bool(self.rules[question_id].accepts(np.array([[by_key[key] for key in question.keys]]))[0])

    def check(self, model: DecisionModel) -> None:
        """Raise unless the policy is for this model's own answers, in its arithmetic."""
        given = ModelIdentity.of(model)
        differences = model_changes(self.binding.model, given)
        refuse("policy", [*differences, *self._arithmetic_differences(given), *self.misfits(None)])

    def fits_together(self, questions: Iterable[Question]) -> bool:
        """Whether a request's questions leave each other's answers as they were in the calibrated run."""
        certified = [_wording(each) for each in self.binding.questions.values() if not each.after]
        return not self.binding.is_joint or [_wording(each) for each in questions] == certified

    def rule_for(self, state: str, question: Question, appearances: Sequence[str]) -> str | None:
        """The id of the policy's question, if a request asks it just as the calibrated run did.

        A picture that arrives in 8 bits does not say how it was rendered, so that is taken on trust.
        """
        known = self.binding.appearance.values()
        if len(appearances) != len(known) or any(
            a not in (EIGHT_BIT, *k) for a, k in zip(appearances, known, strict=True)
        ):
            return None
        views = [f"Image {number} is {name}" for number, name in enumerate(self.binding.appearance, 1) if name]
        template = "[^\n]{1,60}".join(map(re.escape, PLACEHOLDER.split(self.binding.state)[::2]))
        lines = [template] * bool(template) + [rf"{re.escape(view)}( \([\d-]+\))?\." for view in views]
        if not re.fullmatch("\n".join(lines), state):
            return None
        own = {name: self.binding.questions[name] for name in self.rules}
        alike = (name for name, each in own.items() if _wording(each) == _wording(question))
        return next((name for name in alike if not (own[name].after or own[name].number)), None)

    def check_run(self, run: Manifest, head: Head | None) -> None:
        differences = self.binding.differences(run)
        refuse("policy", [*differences, *self._arithmetic_differences(run.model), *self.misfits(head)])

    def misfits(self, head: Head | None) -> list[str]:
        """The questions whose scores, with this head or none, are not those that the policy was made on."""

        def whose(fingerprint: str | None) -> str:
            return f"the head {fingerprint}" if fingerprint else "the model itself"

        now = {name: head.fingerprint if head and name in head.questions else None for name in self.rules}
        return [
            f"the scores of {name!r} came from {whose(rule.head)}, and now from {whose(now[name])}"
            for name, rule in self.rules.items()
            if rule.head != now[name]
        ]

    def apply(self, table: pa.Table) -> pa.Table:
        """`table` with `accepted` filled in, and with conformal intervals for numbers."""
        for name, rule in self.rules.items():
            question, positions = self.binding.questions[name], positions_of(table, name)
            positions = positions[table["answer"].is_valid().to_numpy()[positions]]
            positions = positions[table["options"].is_null().to_numpy()[positions] | rule.any_wording]
            rows = table.select(["probabilities", "low", "median", "high"]).take(positions)
            if not question.number:
                columns: dict[str, Any] = {"accepted": rule.accepts(probability_matrix(rows, len(question.keys)))}
            elif rule.margin is not None:
                low, median, high = (rows[column].to_numpy() for column in ("low", "median", "high"))
                columns = {
                    "low": np.clip(low - rule.margin, question.number.floor, median),
                    "high": np.maximum(high + rule.margin, median),
                    "calibration": CONFORMAL if rule.head else f"{UNCALIBRATED} value, {CONFORMAL} interval",
                }
            else:
                continue
            table = with_values(table, positions, columns)
        return table

    def promise(self, name: str) -> str:
        """In a few words, what stands behind a question's accepted answers."""
        if self.max_error is None or self.confidence is None:
            return "an uncertified threshold"
        if not self.rules[name].certified:
            return "could not be certified"
        return f"at most {100 * self.max_error:g}% wrong, with {100 * self.confidence:g}% confidence"

    def _arithmetic_differences(self, given: ModelIdentity | None) -> list[str]:
        made_for = self.binding.model
        is_unrecorded = made_for is not None and made_for.arithmetic is None
        if is_unrecorded and given and given.arithmetic and given.arithmetic.dtype != "float32":
            log.warning(
                "The policy does not say what it was certified in, and these answers are in %s. If that was on a CPU, "
                "it was float32: start a run with --policy, or load the model with **policy.arithmetic.",
                given.arithmetic,
            )
        return list(arithmetic_changes(made_for, given))

    def _describe(self, name: str) -> str:
        rule = self.rules[name]
        if self.max_error is None or self.confidence is None:
            return (
                f"uncertified threshold {rule.threshold:g}. It accepts {rule.coverage:.0%}, with no bound on the error."
            )
        error, confidence = f"{100 * self.max_error:g}%", f"{100 * self.confidence:g}%"
        if rule.margin is not None:
            change = f"{'wider' if rule.margin >= 0 else 'narrower'} by {abs(rule.margin):.3g} at each end"
            return f"conformal intervals from {rule.labels:,} labels, {change}. On average at most {error} will miss."
        if rule.certified:
            return (
                f"accepts about {rule.coverage:.0%} of the answers. With {confidence} confidence, at most {error} of "
                f"those are wrong ({rule.errors:,} of {rule.accepted_labels:,} accepted labels were; "
                f"threshold {rule.threshold:.4f} at temperature {rule.temperature:.2f})."
            )
        refusal = f"cannot certify an error of {error} from {rule.labels:,} labels, so nothing is accepted."
        if rule.more_would_help:
            return f"{refusal} It takes about {rule.more_labels:,} more random labels."
        return (
            f"{refusal} It would take at least {rule.more_labels:,} more, but even the surest answers are wrong too "
            "often: teach a head, or allow more error."
        )


def _wording(question: Question) -> tuple[dict[str, Any], tuple[str, ...]]:
    """With the keys, since dicts are equal in any order and the order of the options changes an answer."""
    return question.to_json(), question.keys


PolicyLike = Policy | str | os.PathLike[str]
