"""Asks a batch of chips some of their questions, and writes the answers into their rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from d3_runtime import FEATURE_TAPS, DecisionModel, ImageEncoder, RequestError, Response, distribution
from eojev.asking.chain import ask_in_stages
from eojev.core.features import FeatureSpec
from eojev.sources.chip import Chip
from eojev.store.table import answer_columns, with_values
from eojev.tasks.questions import Questions, TaskQuestion, with_earlier


@dataclass(frozen=True)
class Outcome:
    chip: Chip  # with the features that the model gave, or with its error
    probabilities: Mapping[str, np.ndarray] = field(default_factory=dict)  # by question


def ask(model: DecisionModel, chips: Sequence[Chip], wanted: Sequence[Collection[str]]) -> list[Outcome]:
    """`wanted` names the questions for each chip."""
    narrowed = [
        replace(chip, questions=questions_needed(chip, names, model)) for chip, names in zip(chips, wanted, strict=True)
    ]
    outcomes = []
    for chip, names, response in zip(chips, wanted, ask_in_stages(model, narrowed), strict=True):
        answers = {name: np.array(list(distribution(each).values())) for name, each in response["answers"].items()}
        features = _features_in(response, model)
        for question in chip.questions.values():
            for earlier in question.after:
                if earlier in answers:
                    features[FeatureSpec.of_answers(earlier, model.fingerprint)] = answers[earlier]
        outcomes.append(
            Outcome(chip.with_features(features), {name: answers[name] for name in names if name in answers})
        )
    return outcomes


def network_features(
    by_kind: Mapping[str, np.ndarray], model: DecisionModel, question: str | None = None
) -> dict[FeatureSpec, np.ndarray]:
    return {
        FeatureSpec.of_network(kind, model.fingerprint, question): vector
        for kind, vector in by_kind.items()
        if kind in FEATURE_TAPS
    }


def encoded_by(model: DecisionModel, chips: Sequence[Chip], *, fast: bool) -> list[Chip]:
    """With the features of the model's own vision tower."""
    assert isinstance(model, ImageEncoder)
    found = model.image_features([chip.pictures for chip in chips], fast=fast)
    return [chip.with_features(network_features(own, model)) for chip, own in zip(chips, found, strict=True)]


def each_alone_on_error(compute: Callable[[Sequence[Chip]], list[Outcome]], chips: Sequence[Chip]) -> list[Outcome]:
    """Computes the usable chips. One that the model refuses, say for its length, must not fail the others."""

    def guarded(some: Sequence[Chip]) -> list[Outcome]:
        try:
            return compute(some)
        except RequestError as error:
            if len(some) == 1:
                return [Outcome(some[0].failed(error))]
            return [outcome for chip in some for outcome in guarded([chip])]

    usable = [chip for chip in chips if chip.status == "ok"]
    computed = iter(guarded(usable) if usable else ())
    return [next(computed) if chip.status == "ok" else Outcome(chip) for chip in chips]


def with_answers(rows: pa.Table, outcomes: Sequence[Outcome], model_name: str) -> pa.Table:
    """`rows` are those of the outcomes' chips, in their order."""
    by_wording: dict[TaskQuestion, dict[int, np.ndarray]] = defaultdict(dict)
    position = 0
    for outcome in outcomes:
        for name, question in outcome.chip.questions.items():
            if name in outcome.probabilities:
                by_wording[question][position] = outcome.probabilities[name]
            position += 1
    for question, by_position in by_wording.items():
        columns = answer_columns(question, np.array(list(by_position.values())), model_name)
        rows = with_values(rows, np.array(list(by_position)), columns)
    return rows


def questions_needed(chip: Chip, wanted: Collection[str], model: DecisionModel) -> Questions:
    """Where answers depend on each other's questions, asking fewer would change them."""
    needed = with_earlier(chip.questions, wanted)
    return chip.questions if needed and model.joint_questions else needed


def _features_in(response: Response, model: DecisionModel) -> dict[FeatureSpec, np.ndarray]:
    features: dict[FeatureSpec, np.ndarray] = {}
    for question, by_kind in response.features.items():
        features |= network_features(by_kind, model, question)
    return features
