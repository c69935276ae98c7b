"""The one thread that owns the model. It packs whatever is waiting into shared forward passes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from d3_runtime.protocol.answer import Response
from d3_runtime.protocol.interfaces import DecisionModel
from d3_runtime.protocol.request import Request
from d3_runtime.protocol.stopping import IsWanted

# Estimates, which only sort requests into short and long ones.
CHARACTERS_PER_TOKEN = 4
PIXELS_PER_TOKEN = 1024
SHORT_REQUEST_TOKENS = 1500

Promise = Future[Response | None]


class Job(NamedTuple):
    request: Request
    is_wanted: IsWanted
    promise: Promise


class Worker:
    """Batches of short and of long requests take turns, so a short request never waits for a line of long ones."""

    def __init__(self, model: DecisionModel, on_batch: Callable[[int], None]) -> None:
        self._model = model
        self._on_batch = on_batch
        self._changed = threading.Condition()
        self._short: dict[Promise, Job] = {}  # oldest first
        self._long: dict[Promise, Job] = {}
        self._is_stopping = False
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    def submit(self, request: Request, is_wanted: IsWanted) -> Promise:
        """Cancel the future to drop a request that has not started. One that stops part of the way gives None."""
        promise: Promise = Future()
        promise.add_done_callback(self._forget)
        line = self._short if _rough_tokens(request) <= SHORT_REQUEST_TOKENS else self._long
        with self._changed:
            line[promise] = Job(request, is_wanted, promise)
            self._changed.notify()
        return promise

    def stop(self) -> None:
        """After what is waiting."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify()
        self._thread.join()

    def _forget(self, promise: Promise) -> None:
        """So that a cancelled request's pictures are freed at once."""
        with self._changed:
            self._short.pop(promise, None)
            self._long.pop(promise, None)

    def _work(self) -> None:
        while self._wait_for_a_job():
            self._answer(self._take_batch(self._short))
            self._answer(self._take_batch(self._long))

    def _wait_for_a_job(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._short or self._long or self._is_stopping)
            return bool(self._short or self._long)

    def _take_batch(self, line: dict[Promise, Job]) -> list[Job]:
        """A lone request starts at once: those that arrive meanwhile fill the next pass."""
        batch = []
        questions = 0
        with self._changed:
            while line and questions < self._model.batch_size:
                job = line.pop(next(iter(line)))
                if job.promise.set_running_or_notify_cancel():
                    batch.append(job)
                    questions += len(job.request.questions)
        if batch:
            self._on_batch(len(batch))
        return batch

    def _answer(self, batch: list[Job]) -> None:
        """Whatever goes wrong goes to the client that caused it, and to no other."""
        if len(batch) > 1 and self._answer_together(batch):
            return
        for job in batch:
            try:
                (response,) = self._decide([job])
            except Exception as error:
                job.promise.set_exception(error)
            else:
                job.promise.set_result(response)

    def _answer_together(self, batch: list[Job]) -> bool:
        try:
            responses = self._decide(batch)
        except Exception:
            return False
        for job, response in zip(batch, responses, strict=True):
            job.promise.set_result(response)
        return True

    def _decide(self, batch: list[Job]) -> list[Response | None]:
        return self._model.decide_while_wanted([job.request for job in batch], [job.is_wanted for job in batch])


def _rough_tokens(request: Request) -> float:
    """As if every question read the state and the images anew."""
    pixels = sum(picture.pixels.size // 3 for picture in [*request.pictures, *request.inline.values()])
    opening = pixels / PIXELS_PER_TOKEN + len(request.state) / CHARACTERS_PER_TOKEN
    questions = request.questions.values()
    characters = sum(len(each.instructions) + sum(map(len, each.option_texts("", ""))) for each in questions)
    return len(questions) * opening + characters / CHARACTERS_PER_TOKEN
