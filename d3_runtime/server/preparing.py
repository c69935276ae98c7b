"""How the server gets from a request's fields to something that the model can answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import Request

MOST_REQUEST_PIXELS = 32_000_000


class Prepared(NamedTuple):
    request: Request
    complete: Callable[[Response], Any]  # makes the reply from the model's response


class Undecoded(NamedTuple):
    """A request whose images are still files."""

    pixels: int  # the room that they need
    decode: Callable[[], Prepared]


Prepare = Callable[[DecisionModel, dict[str, Any]], Undecoded]
