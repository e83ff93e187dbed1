"""The choice of workers and devices for a study, and the lifetime of its processes."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from importlib.util import find_spec
from typing import Any, Protocol, Self

from scaling.core.errors import MissingDependencyError, ParameterError
from scaling.core.resources import count_usable_cores, get_available_memory
from scaling.study.execution import worker
from scaling.study.execution.local import LocalBackend
from scaling.training import devices
from scaling.training.commands.gpus import list_gpus
from scaling.training.job import Job
from scaling.training.models.base import TRAINING_LOOP_MODULE
from scaling.training.worker_pool import WorkerProcess
lazy from scaling.study.execution.dask import DaskBackend

ACCELERATOR_STARTUP_SECONDS = 10.0
"""What initialising an accelerator and compiling for it are assumed to cost."""

_BYTES_PER_PROCESS = 600e6
# Before the data is read, neither its size nor the number of runs is known.
_MAX_PRESTARTED_WORKERS = 8

logger = logging.getLogger(__name__)


class WorkerBackend(Protocol):
    """Local processes or a Dask cluster."""

    @property
    def worker_count(self) -> int: ...

    def count_accelerators(self) -> int:
        """Return the number of workers that train batches of networks, or 0 if they use cores."""

    def submit(self, spec_hash: str, jobs: Sequence[Job]) -> Future[worker.JobResults]: ...

    def check_health(self) -> None:
        """Raise DeviceError if no submitted job can finish. Called while none is finishing."""

    def close(self) -> None: ...


class ComputeResources:
    """A number of local `workers`, by default one per core, or a Dask `scheduler`.

    As a context manager, it ends its processes on exit.
    """

    def __init__(self, workers: int | None = None, scheduler: Any = None) -> None:
        if workers is not None and workers < 1:
            raise ParameterError(f"`workers` must be at least 1, got {workers}.")
        if scheduler is not None and not find_spec("distributed"):
            raise MissingDependencyError(
                "A scheduler needs an extra: pip install 'roc-scaling[cluster]'."
            )
        self._worker_count = workers
        self._scheduler = scheduler
        self._processes: list[WorkerProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resize(0)

    def limit_workers_to_gpus(self) -> None:
        """Default to one worker per GPU, if there are any, since a command may fill its GPU."""
        if self._worker_count is None and self._scheduler is None and (gpus := list_gpus()):
            self._worker_count = len(gpus)
            logger.info("Running one job per GPU, %d at a time. --workers changes it.", len(gpus))

    def prestart_workers(
        self, run_count: int = _MAX_PRESTARTED_WORKERS, preload_module: str | None = None
    ) -> None:
        """Start workers that import `preload_module` while the driver is busy with the data."""
        if self._scheduler is None:
            self._resize(min(self._choose_worker_count(0), run_count, _MAX_PRESTARTED_WORKERS))
            _preload_modules(self._processes, preload_module)

    def create_backend(
        self, context: worker.WorkerContext, run_count: int, network_seconds: Sequence[float] = ()
    ) -> WorkerBackend:
        """Return the backend for `run_count` runs of `context`.

        `network_seconds` has the estimated time on one core of each run that trains a network.
        """
        if self._scheduler is not None:
            return DaskBackend(context, self._scheduler)
        self._resize(min(self._choose_worker_count(context.byte_count), run_count))
        uses_accelerator = _should_use_accelerator(network_seconds, len(self._processes))
        if not uses_accelerator:
            _preload_modules(self._processes, TRAINING_LOOP_MODULE if network_seconds else None)
        backend = LocalBackend(context, self._processes, uses_accelerator)
        if backend.count_accelerators():
            logger.info("Training on the accelerator.")
        return backend

    def _choose_worker_count(self, example_bytes: int) -> int:
        """Return the requested count, or else one worker per core as far as memory allows."""
        memory_limit = int(get_available_memory() // (_BYTES_PER_PROCESS + example_bytes))
        return self._worker_count or max(1, min(count_usable_cores(), memory_limit))

    def _resize(self, process_count: int) -> None:
        while len(self._processes) > process_count:
            self._processes.pop().close()
        self._processes += [WorkerProcess() for _ in range(process_count - len(self._processes))]


def _preload_modules(processes: Sequence[WorkerProcess], preload_module: str | None) -> None:
    modules = [worker.__name__] if preload_module is None else [worker.__name__, preload_module]
    for process in processes:
        process.preload(modules)


def _should_use_accelerator(network_seconds: Sequence[float], core_count: int) -> bool:
    """Return whether runs that take `network_seconds` on a core are worth an accelerator."""
    if not network_seconds:
        return False
    if devices.is_accelerator_requested():
        return True
    if not (devices.is_accelerator_held() or devices.may_have_accelerator()):
        return False
    cpu_seconds = max(sum(network_seconds) / core_count, *network_seconds)
    if cpu_seconds > ACCELERATOR_STARTUP_SECONDS:
        return True
    logger.info(
        "Training on %d CPU cores: the estimated %.0f s is less than an accelerator's start-up.",
        core_count,
        cpu_seconds,
    )
    return False
