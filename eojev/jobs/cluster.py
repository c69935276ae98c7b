"""Runs a job on Dask. Dask only schedules: a task is some chip numbers, and its result is their rows."""

import contextlib
import logging
import socket
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eojev.errors import RunError, needs_extra
from eojev.jobs.job import Job, Started
from eojev.jobs.manifest import Escalation, Manifest, ModelIdentity
from eojev.predict import Batch
from eojev.sources import open_source

with needs_extra("cluster", "A run on several workers"):
    import dask.system
    import distributed

log = logging.getLogger(__name__)

SECONDS_PER_TASK = 4  # long enough to hide scheduling and the first read, short enough to lose little in a kill
MOST_CHIPS_PER_TASK = 2_048
TASKS_PER_WORKER = 2  # one running and one waiting


class Identity(NamedTuple):
    """What all workers must agree on."""

    model: ModelIdentity | None
    escalation: Escalation | None
    fingerprints: dict[str, str]
    chips: int

    @classmethod
    def of(cls, manifest: Manifest) -> "Identity":
        return cls(manifest.model, manifest.escalation, manifest.fingerprints, manifest.chips)


class JobPlugin(distributed.WorkerPlugin):
    """Brings the job to every worker once, also to one that joins or restarts later."""

    def __init__(self, job: Job, local_workers: int | None) -> None:
        self.job, self.local_workers = job, local_workers

    def setup(self, worker: Any) -> None:
        self.worker_name, self.lock = worker.name, threading.Lock()
        self._started: Started | None = None

    def started(self, like: Identity | None) -> Started:
        """Workers differ in their hardware, so all take the arithmetic of the first."""
        if self._started is None:
            job = self.job.following(like.model, like.escalation, "other workers") if like else self.job
            if self.local_workers and (gpus := _count_gpus(job)):
                job = job.on_device(f"cuda:{int(self.worker_name) % gpus}")
            self._started = job.start(open_source(job.spec, job.task))
        return self._started


class Cluster:
    def __init__(self, client: Any, plugin: str) -> None:
        self._client, self._plugin = client, plugin
        if not client.nthreads():
            log.warning("The scheduler has no workers yet; waiting for one.")
        log.info("The workers are loading the model...")
        self.manifest, self._batch_size = _result(client.submit(_introduce, plugin, pure=False))

    def batches(self, indices: np.ndarray) -> Generator[Batch]:
        running = distributed.as_completed(loop=self._client.loop)
        identity, sent, chips_per_task = Identity.of(self.manifest), 0, self._batch_size
        room, counted_at = 0, -np.inf
        while sent < len(indices) or not running.is_empty():
            if time.monotonic() - counted_at > 1:
                room, counted_at = TASKS_PER_WORKER * max(1, len(self._client.nthreads())), time.monotonic()
            while sent < len(indices) and running.count() < room:
                # Tasks shrink towards the end, so that the workers finish together.
                size = max(1, min(chips_per_task, (len(indices) - sent) // room))
                # They end where a local run's batches do, which keeps the rounding the same.
                end = -(-(indices[sent + size - 1] + 1) // self._batch_size) * self._batch_size
                stop = int(np.searchsorted(indices, end))
                running.add(
                    self._client.submit(_predict, self._plugin, identity, indices[sent:stop].copy(), pure=False)
                )
                sent = stop
            batch, seconds = _result(next(running))
            rate = len(batch.failures) / seconds
            chips_per_task = int(min(rate * SECONDS_PER_TASK, 4 * chips_per_task, MOST_CHIPS_PER_TASK)) or 1
            yield batch


@contextlib.contextmanager
def cluster_for(job: Job, folder: Path, workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(workers or 1))
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise RunError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        # A killed driver cannot unload its model. By this name, resuming replaces it and does not load a second.
        name = f"eojev-{socket.gethostname()}-{folder.resolve()}"
        client.register_plugin(JobPlugin(job, None if scheduler else workers), name)
        stack.callback(_unload, client, name)
        yield Cluster(client, name)


@contextlib.contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    threads = str(max(1, dask.system.cpu_count() // workers))
    settings = {
        # Dask would give each worker one thread for arithmetic.
        "distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
        # The scheduler remembers past tasks for a dashboard that is off.
        "distributed.admin.low-level-log-length": 100,
        "distributed.admin.log-length": 100,
    }
    # The scheduler's health routes listen on 127.0.0.1 even with no dashboard, and move to a free port by themselves.
    warnings.filterwarnings("ignore", "Port 8787 is already in use")
    with (
        dask.config.set(settings),
        # No memory limit: mapped weights count as a worker's own, though all workers share them.
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


def _introduce(plugin: str) -> tuple[Manifest, int]:
    with _started(plugin) as started:
        return started.manifest, started.predictor.batch_size


def _predict(plugin: str, identity: Identity, indices: np.ndarray) -> tuple[Batch, float]:
    with _started(plugin, identity) as started:
        if Identity.of(started.manifest) != identity:
            raise RunError(f"the worker {distributed.get_worker().address} sees another model or source than the rest")
        start = time.perf_counter()
        return Batch.joined(list(started.batches(indices))), time.perf_counter() - start


@contextlib.contextmanager
def _started(plugin: str, like: Identity | None = None) -> Iterator[Started]:
    """A worker may have many threads, but its one model already fills the device."""
    own: Any = distributed.get_worker().plugins[plugin]
    with own.lock:
        yield own.started(like)


def _result(future: Any) -> Any:
    try:
        return future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise RunError(
            f"the cluster gave up ({error}). The finished chips are kept; run the same command again"
        ) from None


def _unload(client: Any, plugin: str) -> None:
    """Frees the model on a cluster that outlives the run."""
    with contextlib.suppress(OSError):  # The scheduler may be what failed.
        client.unregister_worker_plugin(plugin)


def _count_gpus(job: Job) -> int:
    if job.on_device("cuda:0") == job:
        return 0
    import torch

    return torch.cuda.device_count()
