"""Assign this machine's GPUs to concurrent commands, without starting CUDA."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count, takewhile

lazy import filelock

from scaling.core.filesystem import get_cache_directory

VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"

_QUERY_TIMEOUT_SECONDS = 30


def list_gpus() -> list[str]:
    """Return the identifiers of the GPUs that this process may use."""
    visible_devices = os.environ.get(VISIBLE_DEVICES_VARIABLE)
    if visible_devices is None:
        return _query_installed_gpus()
    # CUDA ignores the entries from the first invalid one, such as -1.
    entries = (entry.strip() for entry in visible_devices.split(","))
    return list(takewhile(lambda entry: entry and not entry.startswith("-"), entries))


@contextmanager
def reserve_gpu() -> Iterator[dict[str, str]]:
    """Yield the environment variables that restrict a command to one GPU, if there are several.

    A job locks the first free slot, and slot `i` uses GPU `i % gpu_count`. The locks are files, so
    they coordinate local workers, Dask workers and separate studies alike.
    """
    gpus = list_gpus()
    if len(gpus) < 2:
        yield {}
        return
    directory = get_cache_directory() / "gpu-locks" / socket.gethostname()
    directory.mkdir(parents=True, exist_ok=True)
    for slot in count():
        turn, gpu_index = divmod(slot, len(gpus))
        lock = filelock.FileLock(directory / f"{gpus[gpu_index].replace('/', '-')}.{turn}")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            continue
        try:
            yield {VISIBLE_DEVICES_VARIABLE: gpus[gpu_index]}
        finally:
            lock.release()
        return


@cache
def _query_installed_gpus() -> list[str]:
    """Return the UUID of each NVIDIA GPU, or nothing on a machine without a working driver."""
    try:
        output = subprocess.check_output(
            ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"],
            stderr=subprocess.DEVNULL,
            text=True,
            timeout=_QUERY_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.SubprocessError:
        return []
    return output.split()
