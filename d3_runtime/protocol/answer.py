"""Probabilities as System One answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from types import MappingProxyType
from typing import Any

import numpy as np

from d3_runtime.protocol.errors import DecisionError
from d3_runtime.protocol.questions import Question
from d3_runtime.protocol.request import REVERSED, Request


@dataclass(frozen=True)
class Logits:
    """What a model says about one question."""

    values: np.ndarray  # one per option, temperature applied
    prompt_tokens: int
    features: Mapping[str, np.ndarray] = field(default_factory=dict)

    def probabilities(self) -> np.ndarray:
        if not np.isfinite(self.values).all():
            raise DecisionError(
                "the model's output is not finite; in float16, use float32 or bfloat16 instead, else check the weights"
            )
        weights = np.exp(self.values.astype(np.float64) - self.values.max())
        return weights / weights.sum()


def respond(model_name: str, request: Request, logits: Mapping[str, Logits]) -> "Response":
    answers = {}
    for name, question in request.own_questions.items():
        probabilities = logits[name].probabilities()
        if backwards := logits.get(name + REVERSED):
            probabilities = (probabilities + backwards.probabilities()[::-1]) / 2
        answers[name] = make_answer(question, probabilities.tolist())
    usage = {"input_tokens": sum(each.prompt_tokens for each in logits.values()), "output_tokens": 0}
    response = Response(model=model_name, answers=answers, usage=usage)
    response.features = {name: logits[name].features for name in answers}
    return response


class Answer(dict[str, Any]):
    """A plain dict that also knows its question. Those to any two nouls would otherwise look alike."""

    question: Question


def make_answer(question: Question, probabilities: Sequence[float]) -> Answer:
    """The answer to `question`, given one probability per option in the question's order."""
    answer = Answer(_fields(question, probabilities))
    answer.question = question
    return answer


def _fields(question: Question, probabilities: Sequence[float]) -> dict[str, Any]:
    by_key = {key: float(p) for key, p in zip(question.keys, probabilities, strict=True)}
    if question.type == "noul":
        return {"type": "noul", "noul": by_key["true"]}
    spread = {"probabilities": by_key, "confidence": _confidence(list(by_key.values()))}
    if question.type == "choice":
        return {"type": "choice", "choice": max(by_key, key=by_key.__getitem__), **spread}
    expected_level = sum(level * p for level, p in enumerate(by_key.values()))
    legend = dict(zip(question.keys, question.legend or question.descriptions, strict=True))
    return {"type": "score", "score": expected_level, **spread, "legend": legend}


def distribution(answer: Mapping[str, Any]) -> dict[str, float]:
    """The probability of every option of an answer of any type, by option key."""
    if answer["type"] == "noul":
        return {"false": 1 - answer["noul"], "true": answer["noul"]}
    return dict(answer["probabilities"])


def top_option(answer: Mapping[str, Any]) -> str:
    """The key of the most probable option. A tie goes to the first."""
    by_key = distribution(answer)
    return max(by_key, key=by_key.__getitem__)


def _confidence(probabilities: list[float]) -> float:
    if len(probabilities) == 1:
        return 1.0
    entropy = -sum(p * math.log(p) for p in probabilities if p > 0)
    return max(0.0, 1 - entropy / math.log(len(probabilities)))


class Response(dict[str, Any]):
    """`{"model", "answers", "usage"}`: a plain dict that a notebook shows as probability bars."""

    # Beside the dict, not in it: for each question, the model's features by name (see `FEATURE_TAPS`).
    features: Mapping[str, Mapping[str, Any]] = MappingProxyType({})

    @classmethod
    def empty(cls, model_name: str) -> "Response":
        return cls(model=model_name, answers={}, usage={"input_tokens": 0, "output_tokens": 0})

    def bars(self) -> dict[str, list[tuple[str, float]]]:
        """For each question, the name and probability of every option."""
        return {
            name: [(answer.get("legend", {}).get(key, key), p) for key, p in distribution(answer).items()]
            for name, answer in self["answers"].items()
        }

    def _repr_html_(self) -> str:
        rows = []
        for name, options in self.bars().items():
            rows.append(f'<tr><th colspan="3" style="text-align:left">{escape(name)}</th></tr>')
            best = max(p for _, p in options)
            for option, p in options:
                colour = "#1f77b4" if p == best else "#9db9cf"
                rows.append(
                    f'<tr><td style="text-align:right">{escape(option)}</td>'
                    f'<td style="width:16em"><div style="width:{p:.1%};height:1em;background:{colour}"></div></td>'
                    f'<td style="text-align:right">{p:.1%}</td></tr>'
                )
        return f'<table class="tex2jax_ignore"><caption>{escape(self["model"])}</caption>{"".join(rows)}</table>'
