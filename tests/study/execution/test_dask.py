import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Status, get_worker
from threadpoolctl import threadpool_info

from scaling.core.errors import (
    DeviceError,
)
from scaling.study.execution import worker
from scaling.study.execution.dask import DaskBackend
from scaling.study.execution.worker import WorkerContext
from tests.helpers import MeanDifference, get_run_file_times, make_blobs, train_study, wait_until
from tests.study.test_faults import GRID, FaultInjector


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler and two workers. The first small run of `FaultInjector` kills one."""
    directory = tmp_path_factory.mktemp("cluster")
    file = directory / "scheduler.json"
    environment = os.environ | {
        "INJECTED_FAULT": f"die:{directory / 'died'}",
        "PYTHONPATH": str(Path.cwd()),
    }
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start_process(role, *options):
        program = [sys.executable, "-m", "dask", role, *common, "--scheduler-file", file, *options]
        return subprocess.Popen(program, env=environment, cwd=directory, stderr=subprocess.DEVNULL)

    processes = [start_process("scheduler", "--port", "0")]
    try:
        processes += [start_process("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        with Client(json.loads(file.read_text())["address"]) as client:
            client.wait_for_workers(2, timeout=90)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_cluster_scores_equal_local_scores(cluster, tmp_path):
    settings = {"grid": GRID, "model": "linear"}
    remote = train_study(
        make_blobs(), tmp_path / "a", scheduler=cluster.scheduler.address, **settings
    )
    local = train_study(make_blobs(), tmp_path / "b", **settings)
    pd.testing.assert_frame_equal(remote.features, local.features, check_exact=True)


def test_killed_cluster_worker_loses_no_run(cluster, tmp_path):
    settings = {"grid": GRID, "model": FaultInjector()}
    remote = train_study(make_blobs(), tmp_path / "a", scheduler=cluster, **settings)
    assert len(cluster.nthreads()) == 1
    pd.testing.assert_frame_equal(
        remote.features, train_study(make_blobs(), tmp_path / "b", **settings).features
    )


def test_invalid_scheduler_address_raises(tmp_path):
    with pytest.raises(DeviceError, match="nonsense://"):
        train_study(make_blobs(), tmp_path, scheduler="nonsense://127.0.0.1:1", grid=GRID)


class ThreadCountChecker(MeanDifference):
    def fit(self, inputs, labels):
        time.sleep(0.02 * (1 + len(labels) % 3))
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        return super().fit(inputs, labels)


class WorkerPauser(MeanDifference):
    """Its first run has Dask pause that worker permanently, as a lack of memory does."""

    has_paused = False

    def fit(self, inputs, labels):
        if not WorkerPauser.has_paused:
            WorkerPauser.has_paused, worker = True, get_worker()
            time.sleep(0.3)  # Another task is queued on it meanwhile.
            worker.loop.add_callback(setattr, worker, "status", Status.paused)
        return super().fit(inputs, labels)


def start_threaded_cluster(count, **options):
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "memory_limit": None, **loopback, **options}
    return Client(
        n_workers=count, processes=False, worker_dashboard_address="127.0.0.1:0", **options
    )


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr("scaling.study.execution.dask.WORKER_TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(WorkerPauser, "has_paused", False)


def test_concurrent_jobs_use_one_thread_each(tmp_path, short_timeout):
    before = threadpool_info()
    with start_threaded_cluster(1, threads_per_worker=3) as client:
        study = train_study(
            make_blobs(), tmp_path, scheduler=client, grid=GRID, model=ThreadCountChecker()
        )
        assert not study.failures
    assert all(pool in threadpool_info() for pool in before)


def test_jobs_of_a_paused_worker_are_resubmitted(tmp_path, short_timeout):
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        client = start_threaded_cluster(2)
    with client:
        study = train_study(
            make_blobs(), tmp_path, scheduler=client, grid=GRID, model=WorkerPauser()
        )
    assert len(study.features) == 8


def test_study_stops_if_every_worker_is_paused(tmp_path, short_timeout):
    with start_threaded_cluster(1) as client, pytest.raises(DeviceError, match="--memory-limit"):
        train_study(make_blobs(), tmp_path, scheduler=client, grid=GRID, model=WorkerPauser())
    assert get_run_file_times(tmp_path)


def test_context_is_sent_in_parts_also_to_a_worker_that_joins_later(monkeypatch):
    monkeypatch.setattr("scaling.study.execution.dask._CONTEXT_PART_BYTES", 30_000)
    examples = np.arange(20_000.0)
    context = WorkerContext("parts", {}, frozenset(), {"spec": examples})
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, processes=False, **loopback) as client:
        with closing(DaskBackend(context, client)):
            plugins = client.cluster.scheduler.worker_plugins
            sizes = [len(plugin) for name, plugin in plugins.items() if name.startswith("parts")]
            assert len(sizes) == 7
            assert max(sizes) < 31_000
            del worker._studies["parts"]  # The workers share this process.
            client.cluster.scale(2)
            wait_until(lambda: "parts" in worker._studies)
            np.testing.assert_array_equal(
                worker._studies["parts"].context.examples["spec"], examples
            )
        assert not any(name.startswith("parts") for name in plugins)
