"""The memory and cores that this process may use.

The operating system reports the whole machine's resources. A container or a service is limited by
its control groups, and a Slurm job by its allocation.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from scaling.core.errors import ResourceLimitError

CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_MOUNT_PATH = Path("/sys/fs/cgroup")

# For cgroup v2 and v1: the limit's file, the usage's file, and memory.stat's page cache keys.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
_CPU_QUOTA_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


def get_available_memory() -> int:
    """Return the number of bytes that this process can still allocate."""
    limits = [psutil.virtual_memory().available, *_read_cgroup_memory(), *_read_slurm_memory()]
    return max(0, min(limits))


def require_memory(byte_count: float, description: str) -> None:
    """Raise ResourceLimitError, naming `description`, unless `byte_count` bytes are available."""
    available_bytes = get_available_memory()
    if byte_count > available_bytes:
        raise ResourceLimitError(
            f"{description} would take about {byte_count / 1e9:.1f} GB of memory, and "
            f"{available_bytes / 1e9:.1f} GB is available. "
            "Use fewer rows or columns, or a machine with more memory."
        )


def count_usable_cores() -> int:
    """Return the least of the CPU affinity, the Slurm allocation and the cgroup quotas."""
    process = psutil.Process()
    affinity = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    allocation = _get_env_integer("SLURM_CPUS_PER_TASK") or _get_env_integer("SLURM_CPUS_ON_NODE")
    limits = [affinity or 1, allocation, _get_env_integer("LOKY_MAX_CPU_COUNT")]
    return min(filter(None, [*limits, *_read_cgroup_cores()]))


def _read_cgroup_memory() -> Iterator[int]:
    """Yield the bytes left under each control group's limit. The page cache counts as free."""
    for group in _list_cgroups("memory"):
        for limit_file, usage_file, cache_keys in _MEMORY_FILES:
            for limit in _read_integers(group / limit_file):
                tokens = _read_tokens(group / "memory.stat")
                statistics = dict(zip(tokens[::2], tokens[1::2], strict=True))
                cached_bytes = sum(int(statistics.get(key, 0)) for key in cache_keys)
                yield limit - sum(_read_integers(group / usage_file)) + cached_bytes


def _read_slurm_memory() -> Iterator[int]:
    """Yield the bytes left in the Slurm allocation, which Slurm may enforce without a cgroup."""
    core_mebibytes = _get_env_integer("SLURM_MEM_PER_CPU") * _get_env_integer("SLURM_CPUS_ON_NODE")
    if mebibytes := _get_env_integer("SLURM_MEM_PER_NODE") or core_mebibytes:
        yield (mebibytes << 20) - psutil.Process().memory_info().rss


def _read_cgroup_cores() -> Iterator[int]:
    """Yield each control group's CPU quota divided by its period, rounded up."""
    for group in _list_cgroups("cpu"):
        match [value for name in _CPU_QUOTA_FILES for value in _read_integers(group / name)]:
            case [quota, period]:
                yield math.ceil(quota / period)


def _list_cgroups(controller: str) -> Iterator[Path]:
    """Yield the directories of the process's control group and its ancestors, in v1 or v2.

    A container may mount its own group as the root, while the membership has the host's path.
    """
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for ancestor in (group, *group.parents):
                yield CGROUP_MOUNT_PATH / controllers / ancestor


def _read_integers(path: Path) -> list[int]:
    """Return the integers in `path`. `max` and -1, which mean no limit, are omitted."""
    return [int(token) for token in _read_tokens(path) if token.isdecimal()]


def _read_tokens(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _get_env_integer(name: str) -> int:
    """Return the environment variable `name` as an integer, or 0 if it is not one."""
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0
