"""The routes."""

import contextlib
import dataclasses
import datetime
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any

import fastapi
import fastapi.security
import prometheus_client as prometheus
from starlette.exceptions import HTTPException

from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.server import schema
from d3_runtime.server.gate import Gate
from d3_runtime.server.metrics import Metrics
from d3_runtime.server.preparing import Prepare
from d3_runtime.server.replies import Refusal, refusal_reply
from d3_runtime.server.service import Service


def create_app(model: DecisionModel, prepare: Prepare, api_key: str | None, queue_size: int) -> fastapi.FastAPI:
    metrics = Metrics()
    gate = Gate(model, api_key, metrics)
    service = Service(model, prepare, queue_size, metrics)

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
        return await gate.handle(http, service.system_one)

    @app.get("/v1/models", dependencies=keyed)
    async def models(http: fastapi.Request) -> fastapi.Response:
        """The one model of this server."""
        return await gate.handle(http, list_models)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded and warm."""
        return {"status": "ok"}

    @app.get("/metrics", name="metrics")
    async def show_metrics() -> fastapi.Response:
        """For Prometheus."""
        return fastapi.Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: fastapi.Request, error: HTTPException) -> fastapi.Response:
        return refusal_reply(Refusal(error.status_code, "not_found_error", error.detail))

    return app
