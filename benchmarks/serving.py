"""A real server on loopback, and clients that cost little, since they share its cores."""

import base64
import contextlib
import http.client
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.processes import peak_mib

CLIENTS = 32


def as_body(request: dict, jpeg: bytes) -> bytes:
    return json.dumps(request | {"images": [f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"]}).encode()


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.pid = pid
        self._port = port
        self._of_thread = threading.local()

    @property
    def peak_mib(self) -> float:
        return peak_mib(self.pid)

    def post(self, body: bytes) -> tuple[int, bytes]:
        """The status and the reply. Each thread keeps its connection."""
        if not hasattr(self._of_thread, "connection"):
            self._of_thread.connection = http.client.HTTPConnection("127.0.0.1", self._port)
        self._of_thread.connection.request("POST", "/v1/systemone", body, {"Content-Type": "application/json"})
        reply = self._of_thread.connection.getresponse()
        return reply.status, reply.read()

    def post_all(self, bodies: Sequence[bytes]) -> None:
        with ThreadPoolExecutor(CLIENTS) as pool:
            for status, reply in pool.map(self.post, bodies):
                if status != http.HTTPStatus.OK:
                    raise RuntimeError(f"the server answered {status}: {reply!r}")


@contextlib.contextmanager
def served(*arguments: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "eojev", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            for line in process.stderr:
                said.append(line)
                if address := re.search(r"http://127.0.0.1:(\d+)", line):
                    break
            else:
                raise RuntimeError(f"the server did not start:\n{''.join(said)}")
            yield Server(process.pid, int(address[1]))
        finally:
            process.terminate()
