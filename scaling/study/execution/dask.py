"""The backend for a Dask cluster, whose workers need no shared file system."""

import gc
import os
import pickle
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from scaling.core.errors import DeviceError, ResourceLimitError
from scaling.study.execution.worker import (
    JobResults,
    WorkerContext,
    install_context,
    release_trainers,
    run_jobs,
    uninstall_context,
)
from scaling.training import devices
from scaling.training.job import FatalJobError, Job, JobFailure, cancellation_check
from scaling.training.worker_pool import SINGLE_THREAD_ENVIRONMENT

WORKER_TIMEOUT_SECONDS = 30

_CONNECT_TIMEOUT_SECONDS = 10
# Dask serialises a plugin as one value, which must be under 2 GiB.
_CONTEXT_PART_BYTES = 1 << 28
_MEMORY_HINT = "Start fewer workers on each machine, with a higher --memory-limit"


@dataclass
class _JobBatch:
    """It is submitted as a bound method, whose arguments Dask does not search for tasks."""

    context_name: str
    spec_hash: str
    jobs: Sequence[Job]

    def run(self) -> JobResults:
        dask_worker = get_worker()
        task = dask_worker.state.tasks[dask_worker.get_current_task()]
        # The scheduler cancels the tasks of a client that has closed or died.
        with cancellation_check.set(lambda: task.state == "cancelled"):
            return run_jobs(self.context_name, self.spec_hash, self.jobs)


@dataclass(frozen=True)
class _WorkerStatus:
    is_busy: bool
    is_paused: bool
    blocked_task_keys: list[str]
    """The tasks that are assigned to the worker, and cannot start while it is paused."""
    memory_bytes: int
    memory_limit_bytes: int


@dataclass
class _ContextPartPlugin(WorkerPlugin):
    """Holds part of a pickled context on a worker, until `_ContextPlugin` takes it."""

    name: str
    content: bytes = field(repr=False)

    def take_content(self) -> bytes:
        content, self.content = self.content, b""
        return content


class _ContextPlugin(WorkerPlugin):
    """Installs a context once on every worker, including those that join later.

    It is registered after the plugins named `part_names`, and workers set them up in that order.
    """

    def __init__(self, context_name: str, part_names: list[str]) -> None:
        self.name = context_name
        self._part_names = part_names

    def setup(self, worker: Any) -> None:
        """Install the context, and limit each job to one thread.

        Libraries that load later read the environment. A loaded BLAS has one limit for the whole
        process, which must outlast overlapping jobs.
        """
        self._cleanup = ExitStack()
        self._cleanup.enter_context(threadpool_limits(1, "blas"))
        for name in SINGLE_THREAD_ENVIRONMENT.keys() - os.environ.keys():
            os.environ[name] = SINGLE_THREAD_ENVIRONMENT[name]
            self._cleanup.callback(os.environ.pop, name, None)
        parts = (worker.plugins[name].take_content() for name in self._part_names)
        install_context(pickle.loads(b"".join(parts)))

    def teardown(self, worker: Any) -> None:
        uninstall_context(self.name)
        self._cleanup.close()


class DaskBackend:
    """A `WorkerBackend` on `scheduler`: an address, or a `Client` that the caller closes."""

    def __init__(self, context: WorkerContext, scheduler: Any) -> None:
        self._context_name = context.name
        self._owns_client = not isinstance(scheduler, Client)
        self._client = _connect_client(scheduler) if self._owns_client else scheduler
        self._pending: dict[str, tuple[Any, _JobBatch, Future[JobResults]]] = {}
        self._plugin_names: list[str] = []
        try:
            self._require_worker_memory(context.byte_count)
            self._send_context(context)
            is_accelerated = {}
            if context.network_specs:
                is_accelerated = self._client.run(devices.has_accelerator)
        except BaseException:
            self.close()
            raise
        self._accelerator_count = len(is_accelerated) if all(is_accelerated.values()) else 0
        self._last_activity_time = time.monotonic()

    @property
    def worker_count(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def count_accelerators(self) -> int:
        return self._accelerator_count

    def submit(self, spec_hash: str, jobs: Sequence[Job]) -> Future[JobResults]:
        results: Future[JobResults] = Future()
        self._submit_batch(_JobBatch(self._context_name, spec_hash, jobs), results)
        return results

    def check_health(self) -> None:
        """Resubmit the tasks of workers that Dask paused for lack of memory.

        Raises:
            DeviceError: No worker has been active for `WORKER_TIMEOUT_SECONDS`.
        """
        statuses = self._fetch_statuses()
        for key in (key for status in statuses for key in status.blocked_task_keys):
            if pending := self._pending.pop(key, None):
                task, batch, results = pending
                task.cancel()
                self._submit_batch(batch, results)
                self._last_activity_time = time.monotonic()
        if any(status.is_busy for status in statuses):
            self._last_activity_time = time.monotonic()
        elif time.monotonic() - self._last_activity_time > WORKER_TIMEOUT_SECONDS:
            raise DeviceError(f"{_describe_stall(statuses)}, and repeat: finished runs are kept.")

    def close(self) -> None:
        abandoned, self._pending = self._pending, {}
        if self._client.status == "running":
            self._client.cancel([task for task, _, _ in list(abandoned.values())])
            while self._plugin_names:
                self._client.unregister_worker_plugin(self._plugin_names.pop())
        if self._owns_client:
            self._client.close()

    def _send_context(self, context: WorkerContext) -> None:
        """Register `context` as plugins, in parts of at most `_CONTEXT_PART_BYTES`."""
        content = pickle.dumps(context)
        for start in range(0, len(content), _CONTEXT_PART_BYTES):
            part = content[start : start + _CONTEXT_PART_BYTES]
            self._register_plugin(_ContextPartPlugin(f"{context.name}-{start}", part))
        self._register_plugin(_ContextPlugin(context.name, list(self._plugin_names)))

    def _register_plugin(self, plugin: _ContextPartPlugin | _ContextPlugin) -> None:
        self._plugin_names.append(plugin.name)
        self._client.register_plugin(plugin)

    def _fetch_statuses(self) -> list[_WorkerStatus]:
        return list(self._client.run(_poll_worker, self._context_name, on_error="ignore").values())

    def _require_worker_memory(self, byte_count: int) -> None:
        """Wait for a worker, and raise unless one has a memory limit of at least `byte_count`."""
        try:
            self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise DeviceError(f"{_describe_stall(self._fetch_statuses())}.") from None
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        limit = max((info["memory_limit"] or byte_count for info in workers), default=byte_count)
        if byte_count > limit:
            raise ResourceLimitError(
                f"A worker needs about {byte_count / 1e9:.1f} GB for the data, and Dask's workers "
                f"have at most {limit / 1e9:.1f} GB. {_MEMORY_HINT}."
            )

    def _submit_batch(self, batch: _JobBatch, results: Future[JobResults]) -> None:
        task = self._client.submit(batch.run, pure=False)
        self._pending[task.key] = task, batch, results
        task.add_done_callback(self._resolve_future)

    def _resolve_future(self, task: Any) -> None:
        if not (pending := self._pending.pop(task.key, None)):
            return
        _, batch, results = pending
        self._last_activity_time = time.monotonic()
        try:
            results.set_result(task.result())
        except KilledWorker:
            results.set_result([JobFailure("each worker that tried it died")] * len(batch.jobs))
        except (DeviceError, FatalJobError) as error:
            results.set_exception(error)
        except BaseException as error:
            results.set_exception(ConnectionError(f"The cluster failed: {error!r}"))


def _connect_client(address: Any) -> Any:
    try:
        return Client(  # type: ignore[no-untyped-call]
            address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise DeviceError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). "
            "Start `dask scheduler`, and a `dask worker` with its address."
        ) from None


def _poll_worker(context_name: str, dask_worker: Any) -> _WorkerStatus:
    """Return the status of `dask_worker`. A paused one first frees memory, which may resume it."""
    is_busy = bool(dask_worker.state.executing)
    is_paused = dask_worker.status.name == "paused"
    if is_paused and not is_busy:
        release_trainers(context_name)
        gc.collect()
    return _WorkerStatus(
        is_busy=is_busy,
        is_paused=is_paused,
        blocked_task_keys=[task.key for task in dask_worker.state.ready] if is_paused else [],
        memory_bytes=dask_worker.monitor.get_process_memory(),
        memory_limit_bytes=dask_worker.memory_manager.memory_limit or 0,
    )


def _describe_stall(statuses: list[_WorkerStatus]) -> str:
    if paused := next((status for status in statuses if status.is_paused), None):
        return (
            "Dask has paused its workers for lack of memory: one uses "
            f"{paused.memory_bytes / 1e9:.1f} GB of {paused.memory_limit_bytes / 1e9:.1f} GB. "
            f"{_MEMORY_HINT}"
        )
    return (
        f"No Dask worker has taken a job for {WORKER_TIMEOUT_SECONDS} seconds. "
        "Start a `dask worker` with the scheduler's address"
    )
