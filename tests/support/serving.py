import base64
import contextlib
import io
import re
import socket
import threading
import time

import httpx
import pytest
from PIL import Image

from d3_runtime import RequestError
from d3_runtime.server.app import create_app
from d3_runtime.server.listen import server_for
from eojev.asking.overlaid import OverlaidModel
from eojev.asking.serving import prepare
from tests.support.models import TASK, ChannelModel


@pytest.fixture
def start():
    """Serves a model from a thread of this process, and returns its address."""
    with contextlib.ExitStack() as stack:

        def start(model, api_key=None, queue_size=64, head=None, policy=None):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            served = OverlaidModel(model, head, policy) if head or policy else model
            app = create_app(served, prepare, api_key, queue_size)
            server = server_for(app)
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


def png(colour, size=(8, 8)):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def body(*files, **fields):
    return TASK | {"images": [base64.b64encode(each).decode() for each in files]} | fields


def post(url, request, **options):
    return httpx.post(f"{url}/v1/systemone", json=request, **{"timeout": 120, **options})


def metric(url, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)", httpx.get(f"{url}/metrics").text, re.MULTILINE)[1])


class Gated(ChannelModel):
    """Waits to be let through, and refuses the state `bad`."""

    def __init__(self):
        super().__init__()
        self.entered, self.gate, self.batches = threading.Event(), threading.Event(), []

    def logits(self, requests):
        self.entered.set()
        assert self.gate.wait(60)
        self.batches.append([request.state for request in requests])
        if "bad" in self.batches[-1]:
            raise RequestError("too long")
        return super().logits(requests)
