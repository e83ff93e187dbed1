"""Workers on this machine: a process for each core, one of which may own the accelerators."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from scaling.core.errors import DeviceError
from scaling.study.execution import worker
from scaling.study.execution.worker import JobResults, WorkerContext
from scaling.training import devices
from scaling.training.job import Job, JobFailure
from scaling.training.worker_pool import WorkerDiedError, WorkerPool, WorkerProcess
lazy from scaling.training.compilation import enable_compilation_cache

_MAX_ATTEMPTS = 3


class LocalBackend:
    """Runs the jobs of `context` in `processes`.

    If `uses_accelerator` and this machine has accelerators, networks train in the first process or,
    if the driver already owns the devices, in the driver. Other models always train on the cores.
    """

    def __init__(
        self, context: WorkerContext, processes: Sequence[WorkerProcess], uses_accelerator: bool
    ) -> None:
        self.worker_count = len(processes)
        self._network_specs = context.network_specs
        self._accelerator: _ProcessExecutor | _InProcessExecutor | None = None
        core_processes = processes
        if uses_accelerator and devices.is_accelerator_held():
            self._accelerator = _InProcessExecutor(context)
        elif uses_accelerator and _acquire_accelerators(processes[0]):
            self._accelerator = _ProcessExecutor(context, processes[:1], uses_accelerator=True)
            core_processes = processes[1:]
        self._cores: _ProcessExecutor | _InProcessExecutor
        if self._accelerator and not core_processes:
            self._cores = self._accelerator
        else:
            self._cores = _ProcessExecutor(context, core_processes, uses_accelerator=False)

    def count_accelerators(self) -> int:
        return int(self._accelerator is not None)

    def submit(self, spec_hash: str, jobs: Sequence[Job]) -> Future[JobResults]:
        if self._accelerator and spec_hash in self._network_specs:
            return self._accelerator.submit(spec_hash, jobs)
        return self._cores.submit(spec_hash, jobs)

    def check_health(self) -> None:
        """Do nothing: a local process either works or dies, and its death is detected."""

    def close(self) -> None:
        self._cores.close()
        if self._accelerator:
            self._accelerator.close()


class _ProcessExecutor:
    """Sends `context` to each of `processes` before its first job, and again after it dies."""

    def __init__(
        self, context: WorkerContext, processes: Sequence[WorkerProcess], uses_accelerator: bool
    ) -> None:
        self._context = context
        self._uses_accelerator = uses_accelerator
        self._pool = WorkerPool(processes)
        self._initialized_processes: set[WorkerProcess] = set()

    def submit(self, spec_hash: str, jobs: Sequence[Job]) -> Future[JobResults]:
        return self._pool.submit(partial(self._run_jobs, spec_hash, jobs))

    def close(self) -> None:
        self._pool.close()

    def _run_jobs(self, spec_hash: str, jobs: Sequence[Job], process: WorkerProcess) -> JobResults:
        for _ in range(_MAX_ATTEMPTS):
            with suppress(WorkerDiedError):
                if process not in self._initialized_processes:
                    process.call(_initialize_process, self._context, self._uses_accelerator)
                    self._initialized_processes.add(process)
                return process.call(worker.run_jobs, self._context.name, spec_hash, jobs)
            self._initialized_processes.discard(process)
        reason = f"its worker died {_MAX_ATTEMPTS} times. If memory ran out, use fewer workers"
        return [JobFailure(reason)] * len(jobs)


class _InProcessExecutor:
    """Trains in the caller's thread, where Ctrl-C can interrupt it."""

    def __init__(self, context: WorkerContext) -> None:
        self._context_name = context.name
        worker.install_context(context)

    def submit(self, spec_hash: str, jobs: Sequence[Job]) -> Future[JobResults]:
        results: Future[JobResults] = Future()
        results.set_result(worker.run_jobs(self._context_name, spec_hash, jobs))
        return results

    def close(self) -> None:
        worker.uninstall_context(self._context_name)


def _initialize_process(context: WorkerContext, uses_accelerator: bool) -> None:
    """Install `context` in a worker process, and configure JAX if it has networks."""
    worker.install_context(context)
    if context.network_specs:
        enable_compilation_cache()
        if not uses_accelerator:
            devices.restrict_to_cpu()


def _acquire_accelerators(process: WorkerProcess) -> bool:
    """Initialise JAX in `process`, and return whether it now owns accelerators."""
    try:
        return process.call(devices.has_accelerator)
    except WorkerDiedError:
        raise devices.build_device_error("the process that initialised it died") from None
    except DeviceError as error:
        raise error from None
