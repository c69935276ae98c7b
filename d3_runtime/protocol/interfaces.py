"""The interface that every decision model has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from d3_runtime.protocol.answer import Response, make_answer
from d3_runtime.protocol.errors import DecisionError, RequestError
from d3_runtime.protocol.images import ImageReader, read_images
from d3_runtime.protocol.request import Request, parse_request


@dataclass(frozen=True)
class Logits:
    """What a model says about one question."""

    values: np.ndarray  # one per option, temperature applied
    prompt_tokens: int
    features: Mapping[str, np.ndarray] = field(default_factory=dict)

    def probabilities(self) -> np.ndarray:
        if not np.isfinite(self.values).all():
            raise DecisionError("the model's output is not finite; use bfloat16 or float32, and check the weights")
        weights = np.exp(self.values.astype(np.float64) - self.values.max())
        return weights / weights.sum()


class DecisionModel(ABC):
    """Answers typed questions about a state and images. Safe to call from several threads."""

    gives_features = True
    batch_size = 8  # questions for one call of `decide`: enough to fill the device, few enough to finish soon

    def __init__(self, name: str, fingerprint: str, image_reader: ImageReader = read_images) -> None:
        self.name = name
        self.fingerprint = fingerprint  # changes when the answers would
        self.image_reader = image_reader

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        """The logits of every question of every request."""

    def system_one(
        self,
        state: Any = None,
        questions: Mapping[str, Any] | None = None,
        images: Any = None,
        *,
        permutation_average: bool = False,
    ) -> Response:
        """Answer `questions` about `state` and `images`. See `decide` for `permutation_average`."""
        request = {"state": state, "images": images, "questions": questions}
        return self.decide([request], permutation_average=permutation_average)[0]

    def decide(
        self, requests: Iterable[Mapping[str, Any] | Request], *, permutation_average: bool = False
    ) -> list[Response]:
        """Answer many `{"state", "images", "questions"}` dicts in shared forward passes, in order.

        Every request is checked before any work starts. `permutation_average` also asks each choice with its
        options reversed, and averages the two distributions.
        """
        parsed = self._parse(requests)
        asked = [_with_reversed_choices(request) for request in parsed] if permutation_average else parsed
        return [self._respond(*pair) for pair in zip(parsed, self.logits(asked), strict=True)]

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = False) -> list[dict[str, np.ndarray]]:
        """The vision features of each list of images, without the language model. See `d3_runtime.local.features`."""
        raise DecisionError(f"{self.name} gives answers only; heads and feature passes need a model in this process")

    def _parse(self, requests: Iterable[Mapping[str, Any] | Request]) -> list[Request]:
        if isinstance(requests, Mapping):
            raise RequestError("decide takes a list of requests; use system_one for a single one")
        requests = list(requests)
        parsed = []
        for index, request in enumerate(requests):
            try:
                parsed.append(parse_request(request, self.image_reader))
            except RequestError as error:
                raise type(error)(f"request {index}: {error}" if len(requests) > 1 else str(error)) from None
        return parsed

    def _respond(self, request: Request, logits: dict[str, Logits]) -> Response:
        answers = {}
        for name, question in request.questions.items():
            probabilities = logits[name].probabilities()
            if backwards := logits.get(_reversed_id(name)):
                probabilities = (probabilities + backwards.probabilities()[::-1]) / 2
            answers[name] = make_answer(question, probabilities.tolist())
        usage = {"input_tokens": sum(each.prompt_tokens for each in logits.values()), "output_tokens": 0}
        response = Response(model=self.name, answers=answers, usage=usage)
        response.features = {name: logits[name].features for name in answers}
        return response


def _with_reversed_choices(request: Request) -> Request:
    backwards = {
        _reversed_id(name): question.reversed()
        for name, question in request.questions.items()
        if question.type == "choice" and len(question.keys) > 1
    }
    return replace(request, questions={**request.questions, **backwards})


def _reversed_id(name: str) -> str:
    # A caller's ids are valid Unicode, so one with a lone surrogate cannot clash with them.
    return f"{name}\ud800"
