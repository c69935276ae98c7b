"""From an address to a running server."""

import contextlib
import ipaddress
import logging
import socket
from collections.abc import Callable

import fastapi
import uvicorn
from PIL import Image

from d3_runtime.protocol.errors import DecisionError, RequestError
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.server.app import create_app
from d3_runtime.server.connections import GuardedConnection, backlog
from d3_runtime.server.preparing import Prepare

log = logging.getLogger(__name__)

# Every model answers a choice, and two questions also warm up what they share.
WARM_UP = {
    name: {"type": "choice", "instructions": f"Is there {name}?", "criteria": [name, "fields"]}
    for name in ("water", "a road")
}


def serve(
    load_model: Callable[[], DecisionModel],
    prepare: Prepare,
    *,
    host: str,
    port: int,
    api_key: str | None,
    open_to_anyone: bool,
    queue_size: int,
) -> None:
    """Returns after SIGTERM or Ctrl-C, once the requests in progress are answered."""
    # The address is settled first, since a model takes its time to load. Connections are refused until it is warm.
    with _bind(host, port, may_be_public=bool(api_key or open_to_anyone)) as listener:
        model = load_model()
        warm_up(model)
        app = create_app(model, prepare, api_key, queue_size)
        listener.listen()
        log.info(
            "Serving %s at http://%s:%d", model.name, f"[{host}]" if ":" in host else host, listener.getsockname()[1]
        )
        server_for(app).run([listener])


def warm_up(model: DecisionModel) -> None:
    # A head with no model under it refuses any questions but its own. Its encoder has run when it was loaded.
    with contextlib.suppress(RequestError):
        model.system_one("Warming up.", WARM_UP, [Image.new("RGB", (256, 256))])


def server_for(app: fastapi.FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app, http=GuardedConnection, ws="none", backlog=backlog(), log_level="warning", timeout_keep_alive=75
    )
    return uvicorn.Server(config)


def _bind(host: str, port: int, may_be_public: bool) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (may_be_public or ipaddress.ip_address(address[0]).is_loopback):
            raise DecisionError(
                f"{host} is reachable from other machines: set EOJEV_API_KEY, or add --no-key to serve anyone"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise DecisionError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener
