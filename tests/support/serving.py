import contextlib
import functools
import socket
import threading
import time

import pytest
import uvicorn

from d3_runtime.server.app import create_app
from eojev.asking.serving import prepare


@pytest.fixture
def start():
    """Serves a model from a thread of this process, and returns its address."""
    with contextlib.ExitStack() as stack:

        def start(model, api_key=None, queue_size=64, policy=None):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            app = create_app(model, functools.partial(prepare, policy=policy), api_key, queue_size)
            server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            wait_until(lambda: server.started)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
