"""What the routes that need the key share: the check of the key, and a reply for whatever happens."""

import hmac
import logging
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

import fastapi
from starlette.requests import ClientDisconnect

from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.server.metrics import Metrics
from d3_runtime.server.replies import Refusal, json_reply, refusal_reply

log = logging.getLogger(__name__)

CLIENT_GONE = 499

Route = Callable[[fastapi.Request], Awaitable[Any]]


class Gate:
    def __init__(self, model: DecisionModel, api_key: str | None, metrics: Metrics) -> None:
        self._identity = {"x-eojev-fingerprint": model.fingerprint, "x-eojev-arithmetic": str(model.arithmetic)}
        self._api_key = api_key
        self._metrics = metrics

    async def handle(self, http: fastapi.Request, route: Route) -> fastapi.Response:
        try:
            self._authorise(http)
            reply = json_reply(200, await route(http), self._identity)
        except Exception as error:
            reply = _reply_to(error)
            _free_frames(error)
        self._metrics.requests.labels(reply.status_code).inc()
        return reply

    def _authorise(self, http: fastapi.Request) -> None:
        scheme, _, token = http.headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if self._api_key and not hmac.compare_digest(given, self._api_key.encode()):
            raise Refusal(401, "authentication_error", "send the server's key as Authorization: Bearer KEY")


def _reply_to(error: Exception) -> fastapi.Response:
    if isinstance(error, RequestError):
        return json_reply(422, {"detail": [{"loc": ["body"], "msg": str(error), "type": "value_error"}]})
    if isinstance(error, Refusal):
        return refusal_reply(error)
    if isinstance(error, ClientDisconnect):
        return json_reply(CLIENT_GONE, {})
    log.error("A request failed.", exc_info=error)
    return refusal_reply(Refusal(500, "api_error", "the server failed; its log has the reason"))


def _free_frames(error: BaseException | None) -> None:
    """An error and its future refer to each other, which would keep its body and pixels until a garbage collection."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error.__traceback__ = None
        error = error.__context__
