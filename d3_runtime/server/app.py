"""The routes."""

import asyncio
import contextlib
import dataclasses
import datetime
import hmac
import json
import logging
import math
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import fastapi
import fastapi.security
import prometheus_client as prometheus
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.errors import RequestError
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import Request
from d3_runtime.server import schema, wire
from d3_runtime.server.wire import Refusal
from d3_runtime.server.worker import Worker

log = logging.getLogger(__name__)

DECODING_THREADS = 2
SECONDS_FOR_A_BODY = 120
CLIENT_GONE = 499

# From the model and a request's fields: what to ask, and a function that completes the response.
Prepared = tuple[Request, Callable[[Response], Any]]
Prepare = Callable[[DecisionModel, dict[str, Any]], Prepared]


class Service:
    """Admits, decodes, queues and answers requests. All of it but decoding and the model runs on the event loop."""

    def __init__(self, model: DecisionModel, prepare: Prepare, api_key: str | None, queue_size: int) -> None:
        self._model, self._prepare = model, prepare
        self._api_key, self._queue_size = api_key, queue_size
        self._admitted, self._usual_seconds = 0, 1.0
        self._identity = {"x-eojev-fingerprint": model.fingerprint, "x-eojev-arithmetic": str(model.arithmetic)}
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter("eojev_requests", "Requests, by status", ["status"], registry=registry)
        self._questions = prometheus.Counter("eojev_questions", "Questions answered", registry=registry)
        seconds, sizes = [0.01 * 2**power for power in range(15)], [2**power for power in range(9)]
        self._seconds = prometheus.Histogram(
            "eojev_request_seconds", "Time to answer", buckets=seconds, registry=registry
        )
        batches = prometheus.Histogram("eojev_batch_requests", "Requests in a batch", buckets=sizes, registry=registry)
        prometheus.Gauge("eojev_queued", "Requests in progress", registry=registry).set_function(lambda: self._admitted)
        self._worker, self._decoders = Worker(model, batches.observe), ThreadPoolExecutor(DECODING_THREADS, "decode")

    def close(self) -> None:
        self._worker.stop()
        self._decoders.shutdown()

    async def handle(
        self, http: fastapi.Request, route: Callable[[fastapi.Request], Awaitable[Any]]
    ) -> fastapi.Response:
        try:
            self._authorise(http)
            reply = json_reply(200, await route(http), self._identity)
        except RequestError as error:
            reply = json_reply(422, {"detail": [{"loc": ["body"], "msg": str(error), "type": "value_error"}]})
        except Refusal as refusal:
            reply = refusal_reply(refusal)
        except ClientDisconnect:
            reply = json_reply(CLIENT_GONE, {})
        except Exception:
            log.exception("A request failed.")
            reply = refusal_reply(Refusal(500, "api_error", "the server failed; its log has the reason"))
        self._requests.labels(reply.status_code).inc()
        return reply

    async def system_one(self, http: fastapi.Request) -> Any:
        # Counted before the body is read, so that the limit also bounds memory.
        if self._admitted >= self._queue_size:
            raise Refusal(429, "rate_limit_error", "the queue is full", math.ceil(self._usual_seconds / 2))
        self._admitted, start = self._admitted + 1, time.monotonic()
        try:
            request, complete = await self._decode(http)
            response = complete(await self._answer(request, http))
        finally:
            self._admitted -= 1
        self._seconds.observe(seconds := time.monotonic() - start)
        self._usual_seconds += (seconds - self._usual_seconds) / 10
        self._questions.inc(len(request.own_questions))
        return response

    def _authorise(self, http: fastapi.Request) -> None:
        scheme, _, token = http.headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if self._api_key and not hmac.compare_digest(given, self._api_key.encode()):
            raise Refusal(401, "authentication_error", "send the server's key as Authorization: Bearer KEY")

    async def _decode(self, http: fastapi.Request) -> Prepared:
        wire.check_size(int(http.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(SECONDS_FOR_A_BODY):
                async for chunk in http.stream():
                    body += chunk
                    wire.check_size(len(body))
        except TimeoutError:
            raise Refusal(408, "timeout_error", "the body took too long to arrive") from None
        in_thread, encoding = asyncio.get_running_loop().run_in_executor, http.headers.get("content-encoding")
        plain = await in_thread(self._decoders, wire.decompress, bytes(body), encoding) if encoding else bytes(body)
        parts = await wire.split_parts(plain, http.headers)
        return await in_thread(self._decoders, self._parse, parts)

    def _parse(self, parts: Mapping[str, bytes]) -> Prepared:
        fields = wire.read_request(parts, model_places_assets=bool(self._model.image_placements))
        return self._prepare(self._model, fields)

    async def _answer(self, request: Request, http: fastapi.Request) -> Response:
        # Once the body is in, the only message left to receive is that the client has gone.
        answer, gone = asyncio.wrap_future(self._worker.submit(request)), asyncio.ensure_future(http.receive())
        try:
            await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if not answer.done():
                raise ClientDisconnect
            return answer.result()
        finally:
            answer.cancel()
            gone.cancel()


def create_app(model: DecisionModel, prepare: Prepare, api_key: str | None, queue_size: int) -> fastapi.FastAPI:
    service = Service(model, prepare, api_key, queue_size)

    @contextlib.asynccontextmanager
    async def lifespan(_: fastapi.FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    app = fastapi.FastAPI(title="System One", version=version("eojev"), lifespan=lifespan, redoc_url=None)
    # Only so that the OpenAPI pages offer a field for the key.
    keyed = [fastapi.Depends(fastapi.security.HTTPBearer(auto_error=False))]
    listing = {
        "name": model.name,
        "description": "A decision model served by eojev",
        "release_date": datetime.date.today().isoformat(),
        "x_fingerprint": model.fingerprint,
        "x_arithmetic": model.arithmetic and dataclasses.asdict(model.arithmetic),
        "x_joint_questions": model.joint_questions,
        "x_image_placements": list(model.image_placements),
    }

    async def list_models(_: fastapi.Request) -> Any:
        return {"models": [listing], "object": "list", "data": [{"id": model.name, "object": "model"}]}

    @app.post(
        "/v1/systemone",
        response_model=schema.SystemOneResponse,
        openapi_extra={"requestBody": schema.REQUEST_BODY},
        dependencies=keyed,
    )
    async def system_one(http: fastapi.Request) -> fastapi.Response:
        """A probability for every allowed answer to each question. Bodies may be compressed with zstd or gzip."""
        return await service.handle(http, service.system_one)

    @app.get("/v1/models", dependencies=keyed)
    async def models(http: fastapi.Request) -> fastapi.Response:
        """The one model of this server."""
        return await service.handle(http, list_models)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded and warm."""
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> fastapi.Response:
        """For Prometheus."""
        return fastapi.Response(prometheus.generate_latest(service.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: fastapi.Request, error: HTTPException) -> fastapi.Response:
        return refusal_reply(Refusal(error.status_code, "not_found_error", error.detail))

    return app


def json_reply(status: int, content: Any, headers: dict[str, str] | None = None) -> fastapi.Response:
    # ASCII only: a message may quote a lone surrogate, which UTF-8 cannot hold.
    headers = {"x-typesafe-request-id": uuid.uuid4().hex, **(headers or {})}
    return fastapi.Response(json.dumps(content, allow_nan=False), status, headers, "application/json")


def refusal_reply(refusal: Refusal) -> fastapi.Response:
    headers = {"Retry-After": str(refusal.retry_after)} if refusal.retry_after else {}
    return json_reply(refusal.status, {"detail": {"error_type": refusal.kind, "message": str(refusal)}}, headers)
