"""Runs a job on Dask. Dask only schedules: a task is some chip numbers, and its result is their rows."""

import contextlib
import logging
import math
import socket
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cachetools.func
import numpy as np
import pyarrow as pa

from eojev.asking.predict import Batch
from eojev.core.errors import RunError, needs_extra
from eojev.jobs.job import Job, LocalExecutor
from eojev.sources.kinds import open_source
from eojev.store.identity import Models
from eojev.store.manifest import Manifest
from eojev.store.table import of_chips

with needs_extra("cluster", "A run on several workers"):
    import dask.system
    import distributed

log = logging.getLogger(__name__)

SECONDS_PER_TASK = 4  # long enough to hide scheduling and the first read, short enough to lose little in a kill
MOST_CHIPS_PER_TASK = 2_048
TASKS_PER_WORKER = 2  # one running and one waiting

Task: TypeAlias = np.ndarray | pa.Table  # the numbers of chips to compute, or stored rows to escalate


class Setup(NamedTuple):
    """What all workers must agree on."""

    models: Models
    fingerprints: dict[str, str]
    chips: int

    @classmethod
    def of(cls, manifest: Manifest) -> "Setup":
        return cls(manifest.models, manifest.fingerprints, manifest.chips)


class JobPlugin(distributed.WorkerPlugin):
    """Brings the job to every worker once, also to one that joins or restarts later."""

    def __init__(self, job: Job, is_on_this_machine: bool) -> None:
        self.job = job
        self.is_on_this_machine = is_on_this_machine

    def setup(self, worker: distributed.Worker) -> None:
        self.worker_name = worker.name
        self.lock = threading.Lock()
        self._executor: LocalExecutor | None = None

    def executor(self, like: Setup | None) -> LocalExecutor:
        """Workers differ in their hardware, so all take the arithmetic of the first."""
        if self._executor is None:
            job = self.job.following(like.models, "other workers") if like else self.job
            gpus = _count_gpus() if self.is_on_this_machine and job.may_choose_a_gpu else 0
            if gpus:
                job = job.on_gpu(f"cuda:{int(str(self.worker_name)) % gpus}")
            self._executor = job.start(open_source(job.spec, job.task))
        return self._executor


class ClusterExecutor:
    def __init__(self, client: distributed.Client, plugin: str) -> None:
        self._client = client
        self._plugin = plugin
        if not client.nthreads():
            log.warning("The scheduler has no workers yet; waiting for one.")
        log.info("The workers are loading the model...")
        self.manifest, self._batch_size, self._escalation_size = _result(client.submit(_introduce, plugin, pure=False))

    def batches(self, indices: np.ndarray) -> Generator[Batch]:
        return self._scheduled(indices, self._batch_size, np.copy)

    def escalations(self, rows: pa.Table) -> Generator[Batch]:
        rows = rows.combine_chunks()

        def rows_of(chips: np.ndarray) -> pa.Table:
            own = of_chips(rows, chips[0], chips[-1])
            return own.take(np.arange(len(own)))  # A slice would be sent with all that it was cut from.

        return self._scheduled(np.unique(rows["chip"].to_numpy()), self._escalation_size, rows_of)

    def _scheduled(
        self, indices: np.ndarray, batch_size: int, task_for: Callable[[np.ndarray], Task]
    ) -> Generator[Batch]:
        running = distributed.as_completed(loop=self._client.loop)
        setup = Setup.of(self.manifest)
        # Workers come and go, but asking the scheduler after every task would be slow.
        count_workers = cachetools.func.ttl_cache(ttl=1)(lambda: max(1, len(self._client.nthreads())))
        unsent = indices
        chips_per_task = batch_size
        while len(unsent) or not running.is_empty():
            most_tasks = TASKS_PER_WORKER * count_workers()
            while len(unsent) and running.count() < most_tasks:
                # Tasks shrink towards the end, so that the workers finish together.
                wanted = max(1, min(chips_per_task, len(unsent) // most_tasks))
                size = _to_a_batch_end(unsent, wanted, batch_size)
                running.add(self._client.submit(_predict, self._plugin, setup, task_for(unsent[:size]), pure=False))
                unsent = unsent[size:]
            batch, seconds = _result(next(running))
            chips_in_time = int(len(batch) / seconds * SECONDS_PER_TASK)
            chips_per_task = max(1, min(chips_in_time, 4 * chips_per_task, MOST_CHIPS_PER_TASK))
            yield batch


def _to_a_batch_end(indices: np.ndarray, size: int, batch_size: int) -> int:
    """`size` or more, so that a task ends where a local run's batch does. That keeps the rounding the same."""
    end = math.ceil((indices[size - 1] + 1) / batch_size) * batch_size
    return int(np.searchsorted(indices, end))


@contextlib.contextmanager
def cluster_for(job: Job, folder: Path, workers: int | None, scheduler: str | None) -> Iterator[ClusterExecutor]:
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(workers or 1))
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise RunError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        # A killed driver cannot unload its model. By this name, resuming replaces it and does not load a second.
        name = f"eojev-{socket.gethostname()}-{folder.resolve()}"
        client.register_plugin(JobPlugin(job, is_on_this_machine=not scheduler), name)
        stack.callback(_unload, client, name)
        yield ClusterExecutor(client, name)


@contextlib.contextmanager
def _local_cluster(workers: int) -> Iterator[distributed.LocalCluster]:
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


def _introduce(plugin: str) -> tuple[Manifest, int, int]:
    with _own_executor(plugin) as executor:
        return executor.manifest, executor.predictor.batch_size, executor.predictor.escalation_size


def _predict(plugin: str, setup: Setup, task: Task) -> tuple[Batch, float]:
    with _own_executor(plugin, setup) as executor:
        if Setup.of(executor.manifest) != setup:
            raise RunError(f"the worker {distributed.get_worker().address} sees another model or source than the rest")
        start = time.perf_counter()
        batches = executor.escalations(task) if isinstance(task, pa.Table) else executor.batches(task)
        batch = Batch.joined(list(batches))
        return batch, time.perf_counter() - start


@contextlib.contextmanager
def _own_executor(plugin: str, like: Setup | None = None) -> Iterator[LocalExecutor]:
    """A worker may have many threads, but its one model already fills the device."""
    own = distributed.get_worker().plugins[plugin]
    assert isinstance(own, JobPlugin)
    # A cube of Dask's must not wait for the cluster, whose workers are all busy with this run.
    with own.lock, dask.config.set(scheduler="threads"):
        yield own.executor(like)


def _result(future: distributed.Future) -> Any:
    try:
        return future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise RunError(
            f"the cluster gave up ({error}). The finished chips are kept; run the same command again"
        ) from None


def _unload(client: distributed.Client, plugin: str) -> None:
    """Frees the model on a cluster that outlives the run."""
    with contextlib.suppress(OSError):  # The scheduler may be what failed.
        client.unregister_worker_plugin(plugin)


def _count_gpus() -> int:
    import torch  # A worker that only calls a server never needs it.

    return torch.cuda.device_count()
