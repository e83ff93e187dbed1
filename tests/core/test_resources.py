import os
from types import SimpleNamespace

import psutil
import pytest

from scaling.core import resources
from scaling.core.errors import ResourceLimitError
from scaling.core.resources import require_memory

GB = 10**9


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """64 cores and 500 GB, limited by the cgroup files that the test writes."""
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "CGROUP_MOUNT_PATH", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "LOKY_"))]:
        monkeypatch.delenv(name)

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


def test_without_cgroups_the_whole_machine_is_usable(write_cgroup_files):
    assert (resources.count_usable_cores(), resources.get_available_memory()) == (64, 500 * GB)


def test_cgroup_v2_limits_of_an_ancestor_apply(write_cgroup_files):
    write_cgroup_files({
        "cgroup": "0::/job/step",
        "job/memory.max": 4 * GB,
        "job/memory.current": 3 * GB,
        "job/memory.stat": f"anon {GB}\ninactive_file {GB}\nactive_file {GB}",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "max",
        "job/step/memory.current": GB,
        "job/step/cpu.max": "max 100000",
    })  # fmt: skip
    assert (resources.count_usable_cores(), resources.get_available_memory()) == (3, 3 * GB)
    with pytest.raises(ResourceLimitError, match=r"3\.0 GB"):
        require_memory(5 * GB, "The images")


def test_cgroup_v1_limits_mounted_at_the_root_apply(write_cgroup_files):
    write_cgroup_files({
        "cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
        "memory/memory.limit_in_bytes": 2 * GB,
        "memory/memory.usage_in_bytes": GB,
        "memory/memory.stat": f"inactive_file 7\ntotal_inactive_file {GB // 2}",
        "cpu,cpuacct/cpu.cfs_quota_us": 50_000,
        "cpu,cpuacct/cpu.cfs_period_us": 100_000,
    })  # fmt: skip
    assert (resources.count_usable_cores(), resources.get_available_memory()) == (1, 1.5 * GB)


def test_cgroup_v1_without_limits(write_cgroup_files):
    write_cgroup_files({
        "cgroup": "4:memory:/\n2:cpu:/",
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100_000,
    })  # fmt: skip
    assert (resources.count_usable_cores(), resources.get_available_memory()) == (64, 500 * GB)


@pytest.mark.parametrize(
    ("variables", "cores", "memory"),
    [
        ({"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 40_000}, 4, 40_000 << 20),
        ({"CPUS_ON_NODE": 8, "MEM_PER_CPU": 4_000}, 8, 32_000 << 20),
        ({"MEM_PER_NODE": 0}, 64, 500 * GB),
    ],
)
def test_slurm_allocation_limits_resources(
    write_cgroup_files, monkeypatch, variables, cores, memory
):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert resources.count_usable_cores() == cores
    assert memory - 5 * GB < resources.get_available_memory() <= memory
