from unittest.mock import Mock

import psutil
import pytest

from scaling.core.errors import ColumnNotFoundError
from scaling.study.execution import resources
from scaling.study.execution.worker import WorkerContext
from scaling.training import devices
from tests.helpers import MeanDifference, make_blobs, train_study

CONTEXT = WorkerContext("study", {}, frozenset(), {})


@pytest.fixture
def mock_processes(monkeypatch):
    monkeypatch.setattr(resources, "WorkerProcess", Mock)


@pytest.mark.usefixtures("mock_processes")
@pytest.mark.parametrize(
    ("requested", "core_count", "free_bytes", "run_count", "expected"),
    [
        (None, 16, 1e12, 50, 16),
        (None, 16, 2e9, 50, 3),
        (None, 16, 0, 50, 1),
        (None, 16, 1e12, 4, 4),
        (12, 2, 0, 50, 12),
    ],
)
def test_worker_count_is_limited_by_cores_memory_and_runs(
    monkeypatch, requested, core_count, free_bytes, run_count, expected
):
    monkeypatch.setattr(resources, "count_usable_cores", lambda: core_count)
    monkeypatch.setattr(resources, "get_available_memory", lambda: free_bytes)
    with resources.ComputeResources(requested) as compute:
        compute.prestart_workers()
        assert compute.create_backend(CONTEXT, run_count).worker_count == expected


@pytest.mark.usefixtures("mock_processes")
@pytest.mark.parametrize(
    ("platforms", "network_seconds", "expected"),
    [
        ("", [1.0] * 16, 0),
        ("", [10.0] * 16, 1),
        ("", [60.0], 1),
        ("cuda", [1.0], 1),
        ("cuda", [], 0),
    ],
)
def test_accelerator_is_used_for_long_or_requested_work(
    monkeypatch, platforms, network_seconds, expected
):
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    monkeypatch.setattr(devices, "may_have_accelerator", lambda: True)
    with resources.ComputeResources(4) as compute:
        assert compute.create_backend(CONTEXT, 16, network_seconds).count_accelerators() == expected


def list_worker_processes():
    children = psutil.Process().children()
    return {c for c in children if c.is_running() and "LokyProcess" in " ".join(c.cmdline())}


def test_no_worker_outlives_a_study_or_its_error(tmp_path):
    before = list_worker_processes()
    train_study(make_blobs(300), tmp_path / "a", model=MeanDifference(), grid={"cells": [[20, 20]]})
    with pytest.raises(ColumnNotFoundError):
        train_study(make_blobs(300), tmp_path / "b", label="absent")
    assert list_worker_processes() <= before
