"""Any System One server as a decision model. A failure is always an error, never an answer."""

import base64
import hashlib
import io
import os
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import httpx
import numpy as np
import tenacity
from PIL import Image
from pydantic import BaseModel

from d3_runtime.protocol.answer import Logits
from d3_runtime.protocol.arithmetic import Arithmetic
from d3_runtime.protocol.chunks import chunks_under
from d3_runtime.protocol.errors import AnswerError, RequestError, ServerError
from d3_runtime.protocol.images import ImageReader, Picture, read_images
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.questions import Question
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.secrets import without_secrets
from d3_runtime.remote.replies import probabilities_in, reason_in

DEFAULT_NAME = "jev-latest"
QUESTIONS_PER_CALL = 64  # vLLM takes no more.
GROWING_WAIT = tenacity.wait_exponential(0.5) + tenacity.wait_random(0, 0.25)  # in seconds
LONGEST_WAIT = 120.0


class Listing(BaseModel):
    """A model in a server's list. Ours says what runs and policies need to carry over; others give only a name."""

    name: str
    x_fingerprint: str | None = None
    x_arithmetic: Arithmetic | None = None
    x_joint_questions: bool = False
    x_image_placements: tuple[str, ...] = ()


class RemoteModel(DecisionModel):
    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float = 300,
        retries: int = 6,
        concurrency: int = 8,
        image_reader: ImageReader = read_images,
    ) -> None:
        """`url` may end in `#NAME`, to pick one of a server's models. The key defaults to EOJEV_API_KEY."""
        address, _, wanted = url.partition("#")
        self._address = without_secrets(address)
        self._wanted = wanted or DEFAULT_NAME
        self._retries = retries
        self._concurrency = concurrency
        self.batch_size = 8 * concurrency
        key = (api_key or os.environ.get("EOJEV_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):  # httpx would quote it in its error
            raise ServerError("the API key must be one line of ASCII text")
        try:
            self._http = httpx.Client(
                base_url=address.rstrip("/").removesuffix("/systemone").removesuffix("/v1"),
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(timeout, connect=min(timeout, 10), pool=None),
                limits=httpx.Limits(max_connections=concurrency, max_keepalive_connections=concurrency),
            )
        except httpx.InvalidURL:
            raise ServerError(f"{self._address} is not a server's address") from None
        listing = self._listing()
        by_name = hashlib.sha256(f"{self._address} {self._wanted} {listing.name}".encode()).hexdigest()[:16]
        super().__init__(listing.name, listing.x_fingerprint or by_name, image_reader)
        self.arithmetic = listing.x_arithmetic
        self.joint_questions = listing.x_joint_questions
        self.image_placements = listing.x_image_placements

    def logits(self, requests: Sequence[Request]) -> list[dict[str, Logits]]:
        given_up = threading.Event()
        # Unlike an executor's, this pool's threads do not hold up the end of the program after Ctrl-C.
        with ThreadPool(max(1, min(self._concurrency, len(requests)))) as pool:
            try:
                return list(pool.imap(lambda request: self._ask(request, given_up), requests))
            finally:
                given_up.set()

    def _listing(self) -> Listing:
        reply = self._send("GET", "/v1/models", min(self._retries, 2), threading.Event())
        try:
            listed = reply.json()["models"]
            (model,) = [each for each in listed if each["name"] == self._wanted] or listed
            listing = Listing.model_validate(model)
        except (ValueError, KeyError, TypeError):  # The listing is optional.
            return Listing(name=f"{self._wanted} at {self._address}")
        if self._wanted not in (DEFAULT_NAME, listing.name) and listing.x_fingerprint:
            raise ServerError(f"{self._address} serves {listing.name}, not {self._wanted}")
        return listing

    def _ask(self, request: Request, given_up: threading.Event) -> dict[str, Logits]:
        shared: dict[str, Any] = {"model": self._wanted, "state": request.state}
        if request.pictures:
            shared["images"] = list(map(_data_url, request.pictures))
        if request.long_context:
            shared["long_context"] = True
        own = request.own_questions
        # The others are the reversed choices that `permutation_average` has added.
        copies = {name: question for name, question in request.questions.items() if name not in own}
        if self.joint_questions:
            # Its answers change with the request's other questions, so it gets just those, and reverses them itself.
            return self._call(shared | {"x_permutation_average": bool(copies)}, own, request.inline, given_up)
        # Another maker's server may not say that they do. Sent apart, the copies at least leave the originals alone.
        found: dict[str, Logits] = {}
        for questions in (own, copies):
            for some in chunks_under(QUESTIONS_PER_CALL, questions.items(), lambda _: 1):
                found |= self._call(shared, dict(some), request.inline, given_up)
        return found

    def _call(
        self,
        shared: Mapping[str, Any],
        questions: Mapping[str, Question],
        inline: Mapping[str, Picture],
        given_up: threading.Event,
    ) -> dict[str, Logits]:
        # By number: an answer does not depend on its id, and ours need not be ones that the server takes.
        numbered = {f"q{number}": question.to_json() for number, question in enumerate(questions.values())}
        body = {**shared, "questions": numbered}
        if used := [marker for marker in inline if marker in str(numbered)]:
            body["assets"] = {marker: {"type": "image", "data_base64": _data_url(inline[marker])} for marker in used}
        reply = self._send("POST", "/v1/systemone", self._retries, given_up, json=body)
        if not reply.is_success:
            failure = RequestError if reply.status_code in (400, 413, 422) else ServerError
            raise failure(f"{self._address} refused the request: {reason_in(reply)}")
        answers, tokens = self._answers_and_tokens(reply)
        found = {}
        for id_, (name, question) in zip(numbered, questions.items(), strict=True):
            try:
                found[name] = Logits(np.log(probabilities_in(question, answers.get(id_))), tokens)
            except ValueError as error:
                raise AnswerError(f"{self._address} gave no usable answer to {name!r}: {error}") from None
            tokens = 0  # The first answer carries those of the whole call.
        return found

    def _answers_and_tokens(self, reply: httpx.Response) -> tuple[Mapping[str, Any], int]:
        try:
            body = reply.json()
            answers = dict(body["answers"])
            usage = body.get("usage") or {}
            tokens = int(usage.get("input_tokens", 0))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise AnswerError(f"{self._address} did not reply with System One answers") from None
        if reply.headers.get("x-eojev-fingerprint", self.fingerprint) != self.fingerprint:
            raise ServerError(f"{self._address} now serves another model than {self.name} ({self.fingerprint})")
        arithmetic = reply.headers.get("x-eojev-arithmetic")
        if self.arithmetic and arithmetic not in (None, str(self.arithmetic)):
            raise ServerError(f"{self._address} now computes in {arithmetic}, not in {self.arithmetic}")
        return answers, tokens

    def _send(self, method: str, path: str, retries: int, given_up: threading.Event, **content: Any) -> httpx.Response:
        def send_unless_given_up() -> httpx.Response:
            if given_up.is_set():
                raise ServerError("the request was given up")
            return self._send_once(method, path, **content)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingFault),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=_seconds_to_wait,
            sleep=tenacity.sleep_using_event(given_up),
            reraise=True,
        )
        try:
            return retrying(send_unless_given_up)
        except _PassingFault as fault:
            raise ServerError(f"no answer from {self._address} in {retries + 1} tries: {fault}") from None

    def _send_once(self, method: str, path: str, **content: Any) -> httpx.Response:
        try:
            reply = self._http.request(method, path, **content)
        except httpx.TimeoutException:
            raise _PassingFault("it timed out") from None
        except httpx.HTTPError as error:
            raise _PassingFault(without_secrets(str(error))) from None
        if reply.status_code in (401, 403):
            raise ServerError(f"{self._address} wants a valid key in EOJEV_API_KEY: {reason_in(reply)}")
        if reply.status_code in (408, 429) or reply.is_server_error:
            raise _PassingFault(reason_in(reply), reply.headers.get("retry-after", ""))
        return reply


class _PassingFault(Exception):
    """One that another try may not meet."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.seconds_asked = int(retry_after) if retry_after.isdecimal() else 0


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, _PassingFault)
    return min(max(GROWING_WAIT(state), fault.seconds_asked), LONGEST_WAIT)


def _data_url(picture: Picture) -> str:
    file = io.BytesIO()
    Image.fromarray(picture.pixels).save(file, "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
