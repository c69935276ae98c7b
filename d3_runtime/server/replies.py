"""Replies and refusals, in the protocol's shapes."""

import json
import uuid
from typing import Any

import fastapi


class Refusal(Exception):
    """Any failure other than an invalid request."""

    def __init__(self, status: int, kind: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.headers = headers


def busy(reason: str, retry_after: int = 1) -> Refusal:
    return Refusal(429, "rate_limit_error", reason, {"Retry-After": str(retry_after)})


def json_reply(status: int, content: Any, headers: dict[str, str] | None = None) -> fastapi.Response:
    headers = {"x-typesafe-request-id": uuid.uuid4().hex, **(headers or {})}
    # ASCII only: a message may quote a lone surrogate, which UTF-8 cannot hold.
    return fastapi.Response(json.dumps(content, allow_nan=False), status, headers, "application/json")


def refusal_reply(refusal: Refusal) -> fastapi.Response:
    detail = {"error_type": refusal.kind, "message": str(refusal)}
    return json_reply(refusal.status, {"detail": detail}, refusal.headers)
