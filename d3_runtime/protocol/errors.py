"""Every error that bad input can cause. Each message is written for the user."""

import difflib
from collections.abc import Iterable

from pydantic import ValidationError

from d3_runtime.protocol.secrets import without_secrets


class DecisionError(Exception):
    """The root of all errors that this project raises on purpose. No message holds an access token."""

    def __init__(self, message: object = "") -> None:
        super().__init__(without_secrets(str(message)))


class RequestError(DecisionError, ValueError):
    """A request is malformed or past a limit."""


class ImageError(RequestError):
    """An image cannot be read or used."""


class NotEightBitError(ImageError):
    """The pixels are measurements, not display colours, so they need a rendering first."""


class AnswerError(RequestError):
    """A server's reply to one request cannot be trusted."""


class ServerError(DecisionError):
    """A server cannot be reached, or keeps failing."""


class CheckpointError(DecisionError):
    """A model cannot be found, downloaded or run.

    Not an OSError or ValueError: transformers' `pipeline` swallows those and tries another model class.
    """


class DownloadError(CheckpointError):
    """The Hub did not hand over a model."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not one of `known`, and which was probably meant."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of {', '.join(known)}"
    return f"unknown {what} {name!r}; {hint}"


def explain(error: ValidationError, *, is_union: bool = False) -> str:
    """Pydantic's findings on one line. In a union, each place starts with a tag that no user wrote."""
    findings = []
    for finding in error.errors():
        message = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "literal_error":
            message = f"{finding['input']!r} is not supported, only {finding['ctx']['expected']}"
        place = ".".join(map(str, finding["loc"][1:] if is_union else finding["loc"]))
        findings.append(f"{place}: {message}" if place else message)
    return "; ".join(findings)
