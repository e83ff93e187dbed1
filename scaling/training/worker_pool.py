"""Local worker processes, for training, embedding and drawing."""

import gc
import importlib
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

import loky
import psutil
from loky.backend.context import LokyContext

# A run uses one thread, so that its summation order and its scores do not depend on the core count.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
WORKER_ENVIRONMENT = {
    **SINGLE_THREAD_ENVIRONMENT,
    # By default glibc unmaps XLA's scratch memory after each step, then faults it in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "1000000000",
    "MALLOC_ARENA_MAX": "1",
    # By default loky treats the examples and compiled programs as a leak, and restarts the process.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
    # By default JAX reserves 75% of a GPU, which fails if another program holds part of it.
    "XLA_PYTHON_CLIENT_PREALLOCATE": os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
}

# Imports and tracing create a million long-lived objects, which each collection would traverse.
_GARBAGE_COLLECTION_THRESHOLD = 100_000
_DRIVER_POLL_SECONDS = 0.5
_SHARED_WORKER_IDLE_SECONDS = 30

WorkerDiedError = loky.BrokenProcessPool


class WorkerProcess:
    """One process with its own executor, so that its death fails only its own tasks.

    It starts with its first task, and again with the first task after it has died or has been idle
    for `idle_timeout_seconds`. Loky does not import the main script, which so needs no guard.
    """

    def __init__(self, idle_timeout_seconds: float | None = None) -> None:
        self._idle_timeout_seconds = idle_timeout_seconds
        self._executor = self._create_executor()
        self._is_closed = False
        self._lock = threading.Lock()

    def preload(self, modules: Sequence[str]) -> None:
        """Start importing `modules` in the process, and return immediately."""
        with suppress(WorkerDiedError):
            self.submit(_import_modules, modules)

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Schedule `function(*arguments)`. If the process dies, the future has WorkerDiedError."""
        with self._lock:
            try:
                future: Future[T] = self._executor.submit(function, *arguments)
            except WorkerDiedError:
                if self._is_closed:
                    raise
                self._executor = self._create_executor()
                future = self._executor.submit(function, *arguments)
            return future

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, evaluated in the process.

        Raises:
            WorkerDiedError: The process died during or before this call, and lost its state. The
                next call starts a new process.
        """
        try:
            result: T = self._executor.submit(function, *arguments).result()
        except WorkerDiedError:
            with self._lock:
                if not self._is_closed:
                    self._executor = self._create_executor()
            raise
        return result

    def close(self) -> None:
        """Kill the process, with any task in progress."""
        with self._lock:
            self._is_closed = True
        self._executor.shutdown(kill_workers=True)

    def _create_executor(self) -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(
            max_workers=1,
            timeout=self._idle_timeout_seconds,
            context=LokyContext(),  # Once joblib is imported, the default is its vendored copy.
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=WORKER_ENVIRONMENT,
        )


class WorkerPool:
    """Runs tasks in submission order, each with exclusive use of one of `processes`."""

    def __init__(self, processes: Sequence[WorkerProcess]) -> None:
        self._processes = list(processes)
        self._threads = ThreadPoolExecutor(len(processes))
        self._idle_processes = SimpleQueue[WorkerProcess]()
        for process in processes:
            self._idle_processes.put(process)

    def submit[T](self, task: Callable[[WorkerProcess], T]) -> Future[T]:
        """Schedule `task(process)` on a thread of the driver, with an idle process."""
        return self._threads.submit(self._run_task, task)

    def close(self) -> None:
        """Cancel the pending tasks, and kill the processes."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.close()

    def _run_task[T](self, task: Callable[[WorkerProcess], T]) -> T:
        process = self._idle_processes.get()
        try:
            return task(process)
        finally:
            self._idle_processes.put(process)


@cache
def get_shared_worker() -> WorkerProcess:
    """Return the program's process for occasional stateless tasks. It exits when idle."""
    return WorkerProcess(_SHARED_WORKER_IDLE_SECONDS)


def _initialize_worker(driver_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The driver handles Ctrl-C.
    os.dup2(2, 1)  # Standard output is reserved for results, whatever a user's model prints.
    driver = psutil.Process(driver_pid)
    threading.Thread(target=_exit_after_driver, args=[driver], daemon=True).start()
    gc.set_threshold(_GARBAGE_COLLECTION_THRESHOLD)


def _import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()


def _exit_after_driver(driver: psutil.Process) -> None:
    """Block until `driver` has ended, then end this process."""
    try:
        while driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_DRIVER_POLL_SECONDS)
    finally:
        os._exit(1)
