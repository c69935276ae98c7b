"""A running workbench."""

import contextlib
import logging
import secrets
import socket
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from html import escape
from pathlib import Path
from types import TracebackType
from typing import Self

import filelock
import pyarrow as pa
import uvicorn

from eojev.core.errors import InputError, RunError
from eojev.results.handle import Results
from eojev.store.folder import RunFolder
from eojev.store.reopening import Reopened
from eojev.workbench.answers import Answers
from eojev.workbench.app import create_app
from eojev.workbench.bench import Bench
from eojev.workbench.journal import Journal
from eojev.workbench.ledger import Ledger
from eojev.workbench.stage import Work

log = logging.getLogger(__name__)

ADDRESS = "127.0.0.1"
USUAL_PORTS = range(20_000, 32_000)
LONGEST_GOODBYE = 10  # seconds for the requests in progress
SHORT_TURN = 0.0002  # seconds

_open_here: dict[Path, "Workbench"] = {}


class Workbench:
    """A local server for one run. It works until it is closed or Python exits, and a notebook shows its page."""

    def __init__(
        self,
        run: Results,
        imagery: Reopened,
        questions: list[str],
        own_labels: pa.Table,
        given_labels: pa.Table,
        seed: int,
        port: int | None,
    ) -> None:
        self._folder = RunFolder(run.path.resolve()).workbench_folder
        if earlier := _open_here.get(self._folder):  # A notebook's cells are run more than once.
            earlier.close()
        with contextlib.ExitStack() as resources:
            resources.enter_context(_sole_use(self._folder, run))
            resources.enter_context(_threads_take_short_turns())
            self._bench = Bench(_work_on(run, self._folder, questions, own_labels, seed))
            resources.callback(self._bench.worker.close)
            self._bench.add_labels(own_labels)  # A command may have added some since the journal was begun.
            if passed_over := self._bench.add_labels(given_labels):
                log.warning("%d of the given labels are passed over, since their chips have others.", passed_over)
            listener = resources.enter_context(_listener(port, self._bench.ledger.id))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Without it, each reply waits 40 ms.
            token = secrets.token_urlsafe(24)
            app = create_app(self._bench, imagery, token)
            self._resources = resources.pop_all()
        self.url = f"http://{ADDRESS}:{listener.getsockname()[1]}/{token}/"
        # With no log_config, uvicorn leaves the logging of a notebook as it is.
        config = uvicorn.Config(
            app,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=LONGEST_GOODBYE,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="eojev-server", daemon=True)
        self._thread.start()
        _open_here[self._folder] = self

    def __repr__(self) -> str:
        return f"<Workbench at {self.url}>"

    def _repr_html_(self) -> str:
        link = f'<a href="{escape(self.url)}" target="_blank">Open the workbench in a tab of its own</a>'
        frame = f'<iframe title="Workbench" src="{escape(self.url)}" style="width:100%;height:720px;border:0"></iframe>'
        return f"<p>{link}</p>{frame}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def results(self) -> Results:
        """The run under the workbench's present head, policy and labels. It changes no file."""
        return self._bench.results()

    def wait(self) -> None:
        """Keep a script alive until Ctrl-C, and then close."""
        with self, contextlib.suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(0.5)  # Ctrl-C in a join would leave the thread marked as ended.

    def close(self) -> None:
        """Stop the server. The labels are on disk already."""
        self._bench.worker.close()  # first, since requests may be waiting for it
        self._server.should_exit = True
        self._thread.join()
        self._resources.close()
        if _open_here.get(self._folder) is self:
            del _open_here[self._folder]


def _work_on(run: Results, folder: Path, questions: list[str], labels: pa.Table, seed: int) -> Work:
    journal = Journal(folder / "journal.jsonl")
    ledger = Ledger(journal, run.questions, labels, first_step="finish" if run.policy else "teach")
    return Work(run, Answers(run), questions, seed, ledger, folder)


def _sole_use(folder: Path, run: Results) -> contextlib.AbstractContextManager[object]:
    folder.mkdir(exist_ok=True)
    try:
        return filelock.FileLock(folder / ".lock", thread_local=False).acquire(timeout=0)
    except filelock.Timeout:
        raise RunError(f"another workbench is open on {run.path}; use its link, or stop it first") from None


@contextlib.contextmanager
def _threads_take_short_turns() -> Iterator[None]:
    """A request gives up the interpreter at each call into GDAL or NumPy, and then waits out the worker's turn."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SHORT_TURN)
    try:
        yield
    finally:
        if usual > SHORT_TURN:  # Otherwise another workbench has set it.
            sys.setswitchinterval(usual)


def _listener(port: int | None, journal_id: str) -> socket.socket:
    """A browser keeps unsent labels by port, so each run has a usual one, where it finds them after a restart."""
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server((ADDRESS, USUAL_PORTS[zlib.crc32(journal_id.encode()) % len(USUAL_PORTS)]))
    try:
        return socket.create_server((ADDRESS, port or 0))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}: {error}") from None
