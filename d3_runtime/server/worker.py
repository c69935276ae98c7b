"""The one thread that owns the model. It packs whatever is waiting into shared forward passes."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import Request

Waiting = tuple[Request, Future[Response]]


class Worker:
    def __init__(self, model: DecisionModel, on_batch: Callable[[int], None]) -> None:
        self._model, self._on_batch = model, on_batch
        self._waiting: queue.SimpleQueue[Waiting | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    def submit(self, request: Request) -> Future[Response]:
        """Cancel the future to drop a request that has not started."""
        future: Future[Response] = Future()
        self._waiting.put((request, future))
        return future

    def stop(self) -> None:
        """After what is waiting."""
        self._waiting.put(None)
        self._thread.join()

    def _work(self) -> None:
        while True:
            # A lone request starts at once: those that arrive meanwhile fill the next pass.
            batch: list[Waiting] = []
            questions = 0
            while not batch or (questions < self._model.batch_size and not self._waiting.empty()):
                if (waiting := self._waiting.get()) is None:
                    self._answer(batch)
                    return
                if waiting[1].set_running_or_notify_cancel():
                    batch.append(waiting)
                    questions += len(waiting[0].questions)
            self._on_batch(len(batch))
            self._answer(batch)

    def _answer(self, batch: list[Waiting]) -> None:
        try:
            responses = self._model.decide([request for request, _ in batch]) if batch else []
        except Exception as error:  # Whatever it is, it goes to the client that caused it, and to no other.
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:
                for waiting in batch:
                    self._answer([waiting])
            return
        for (_, future), response in zip(batch, responses, strict=True):
            future.set_result(response)
