"""Turns plain functions into routes. A function's one parameter, if it has any, is a model of what it is sent."""

import io
from collections.abc import Callable, Collection
from typing import Any, get_type_hints

from PIL import Image
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from d3_runtime import unknown_name, without_secrets
from eojev.core.errors import DecisionError, InputError, validating_input
from eojev.workbench.bench import NotNow

# Each start has another token in its addresses, so the browser never takes an earlier run's.
UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}

Handler = Callable[..., Any]


class Routes:
    def __init__(self, questions: Collection[str]) -> None:
        self.all: list[Route] = []
        self._questions = questions

    def get(self, path: str, handler: Handler) -> None:
        self._add("GET", path, handler)

    def post(self, path: str, handler: Handler) -> None:
        self._add("POST", path, handler)

    def _add(self, method: str, path: str, handler: Handler) -> None:
        models = [kind for name, kind in get_type_hints(handler).items() if name != "return"]

        async def respond(request: Request) -> Response:
            try:
                arguments = [await self._sent(request, model) for model in models]
                result = await run_in_threadpool(handler, *arguments)
            except (DecisionError, OSError) as error:
                return JSONResponse({"error": without_secrets(str(error))}, _status_of(error))
            return result if isinstance(result, Response) else JSONResponse(result)

        self.all.append(Route(path, respond, methods=[method]))

    async def _sent(self, request: Request, model: type[BaseModel]) -> BaseModel:
        with validating_input():
            if request.method == "POST":
                sent = model.model_validate_json(await request.body())
            else:
                sent = model.model_validate({**request.query_params, **request.path_params})
        question = getattr(sent, "question", None)
        if question is not None and question not in self._questions:
            raise InputError(unknown_name("question", question, self._questions))
        return sent


def picture_response(image: Image.Image) -> Response:
    file = io.BytesIO()
    image.save(file, "png", compress_level=0)  # It only goes to this machine.
    return Response(file.getvalue(), media_type="image/png", headers=UNCHANGING)


def _status_of(error: Exception) -> int:
    """The page sends a label again after 503, such as when the disk has room again."""
    if isinstance(error, NotNow):
        return 409
    return 400 if isinstance(error, DecisionError) else 503
