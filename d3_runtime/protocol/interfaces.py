"""What a model can do: answer, encode images or words, and be trained. A family implements those that it can."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from d3_runtime.protocol.answer import Logits, Response, respond
from d3_runtime.protocol.arithmetic import Arithmetic
from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.images import ImageReader, read_images
from d3_runtime.protocol.questions import Question
from d3_runtime.protocol.request import Request, parse_request
from d3_runtime.protocol.stopping import IsWanted

if TYPE_CHECKING:
    import torch


class DecisionModel(ABC):
    """Answers typed questions about a state and images. Safe to call from several threads."""

    batch_size = 8  # questions for one call of `decide`: enough to fill the device, few enough to finish soon
    arithmetic: Arithmetic | None = None  # None where a server does not say
    location: str | None = None  # its Hub id or folder
    joint_questions = False  # whether an answer depends on the other questions of its request
    has_own_questions = False  # whether a request may leave them out
    image_placements: Collection[str] = ()  # where the model takes an asset: state, instructions, criteria

    def __init__(self, name: str, fingerprint: str, image_reader: ImageReader = read_images) -> None:
        self.name = name
        self.fingerprint = fingerprint  # of the weights and settings
        self.image_reader = image_reader

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        """The logits of every question of every request."""

    def wanted_logits(self, requests: Sequence[Request], wanted: Sequence[IsWanted]) -> list[dict[str, Logits] | None]:
        """As `logits`. A model that can stop early gives None for each request that stopped being wanted."""
        return list(self.logits(requests))

    def system_one(
        self,
        state: Any = None,
        questions: Mapping[str, Any] | None = None,
        images: Any = None,
        videos: Any = None,
        *,
        assets: Mapping[str, Any] | None = None,
        long_context: bool = False,
        permutation_average: bool | None = None,
    ) -> Response:
        """Answer `questions` about `state` and `images`.

        `assets` are further images, by the placeholders that the text calls them. `long_context` lifts the limit on a
        prompt's length to all that the checkpoint allows. `videos` are refused. See `decide` for `permutation_average`.
        """
        request = {
            "state": state,
            "questions": questions,
            "images": images,
            "videos": videos,
            "assets": assets,
            "long_context": long_context,
        }
        return self.decide([request], permutation_average=permutation_average)[0]

    def decide(
        self, requests: Iterable[Mapping[str, Any] | Request], *, permutation_average: bool | None = None
    ) -> list[Response]:
        """Answer many `{"state", "images", "questions"}` dicts in shared forward passes, in order.

        Every request is checked before any work starts. `permutation_average` also asks each choice with its
        options reversed, and averages the two distributions.
        """
        if isinstance(requests, Mapping):
            raise RequestError("decide takes a list of requests; use system_one for a single one")
        given = list(requests)
        parsed = []
        for index, request in enumerate(given):
            try:
                parsed.append(self.parse(request))
            except RequestError as error:
                raise type(error)(f"request {index}: {error}" if len(given) > 1 else str(error)) from None
        if permutation_average:
            parsed = [request.in_both_orders() for request in parsed]
        return self._responses(parsed)

    def _responses(self, requests: Sequence[Request]) -> list[Response]:
        pairs = zip(requests, self.logits(requests), strict=True)
        return [respond(self.name, request, logits) for request, logits in pairs]

    def decide_while_wanted(self, requests: Sequence[Request], wanted: Sequence[IsWanted]) -> list[Response | None]:
        """As `decide`, for requests whose callers may leave. Work on such a request ends, and the others go on."""
        pairs = zip(requests, self.wanted_logits(requests, wanted), strict=True)
        return [None if logits is None else respond(self.name, request, logits) for request, logits in pairs]

    def parse(self, request: Mapping[str, Any] | Request) -> Request:
        """Check a request against what this model takes, and decode its images."""
        parsed = self.read_request(request)
        self.check_questions(parsed.own_questions, len(parsed.pictures))
        return parsed

    def read_request(self, request: Mapping[str, Any] | Request) -> Request:
        """As `parse`, but with any questions, since a head may answer some that the model cannot."""
        return parse_request(request, self.image_reader, self.image_placements)

    def check_questions(self, questions: Mapping[str, Question], images: int) -> None:  # noqa: B027 (most take all)
        """Raise if this model cannot answer such questions about that many images, whatever those show."""

    def preferring(self, dtype: str | Mapping[str, str], quantize: str | None = None) -> Self:
        """This model in that arithmetic, if its own was only a default and can change. The model itself is left alone.

        `dtype` may be a dict by the type of device.
        """
        return self


@runtime_checkable
class ImageEncoder(Protocol):
    """Turns images into features, which a head can learn from."""

    def image_features(self, requests: Sequence[Sequence[Any]], *, fast: bool = False) -> list[dict[str, np.ndarray]]:
        """The features of each list of images, by name. `fast` asks for those of a shorter pass."""


@runtime_checkable
class TextEncoder(Protocol):
    """Puts words into the space of its images' `embedding`."""

    def text_features(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, features], each of length 1. A text names what an image may show, such as "solar panels"."""


@runtime_checkable
class Trainable(Protocol):
    """Gives logits with gradients, and writes a changed checkpoint."""

    PARTS: ClassVar[Mapping[str, str]]  # where in `network` the text tower, the merger and the vision tower are
    network: "torch.nn.Module"

    @property
    def device(self) -> "torch.device": ...

    def for_training(self) -> Self:
        """Reload with weights that an adapter can wrap, and with kernels whose gradients prove right."""

    def training_logits(self, requests: Sequence[Request]) -> list[dict[str, "torch.Tensor"]]:
        """What `logits` gives, from one pass that keeps gradients and uses no cache."""

    def forget(self) -> None:
        """Empty the caches, which a change of weights makes stale."""

    def save_changed(self, folder: Path, name: str, changes: Mapping[str, Callable[[], "torch.Tensor"]]) -> None:
        """Write a new model called `name`. `changes` gives what to add to some of the network's weights."""
