"""Accelerators, as simulated CPU devices and as plug-ins that fail."""

import subprocess
import sys

import jax
import pytest

from scaling.core.errors import DeviceError
from scaling.study.execution import worker
from scaling.training import devices
from scaling.training.worker_pool import WorkerProcess
from tests.helpers import MeanDifference, make_blobs, run_cli, train_study

GRID = {"cells": [[20, 20], [40, 40]], "seeds": 2}
BUSY_PLUGIN = """
from jax.extend.backend import register_backend_factory

def raise_busy():
    raise RuntimeError("ABORTED: The TPU is already in use by process with pid 7.\\nMore lines.")

def initialize():
    register_backend_factory("busy", raise_busy, priority=400, fail_quietly=False)
"""


@pytest.fixture
def busy_plugin(tmp_path, monkeypatch):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins" / "busy.py").write_text(BUSY_PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)


@pytest.mark.usefixtures("busy_plugin")
def test_busy_device_gives_one_message(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "busy")
    make_blobs(300).to_csv(tmp_path / "data.csv", index=False)
    process = run_cli("run", tmp_path / "data.csv", "--label", "label", "--out", tmp_path / "out")
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    assert "pid 7" in process.stderr.splitlines()[-1]


@pytest.mark.usefixtures("busy_plugin")
def test_small_study_does_not_initialize_the_accelerator(tmp_path):
    study = train_study(make_blobs(300), tmp_path / "study", model="linear", grid=GRID)
    assert list(study.runs["device"]) == ["cpu"] * 4


@pytest.mark.parametrize("error_type", [jax.errors.JaxRuntimeError, ValueError])
def test_out_of_memory_is_a_device_error_and_an_invalid_program_is_not(monkeypatch, error_type):
    monkeypatch.setattr(devices, "has_accelerator", lambda: True)
    with pytest.raises(DeviceError), devices.translate_device_errors():
        raise error_type("RESOURCE_EXHAUSTED: Out of memory")
    with pytest.raises(error_type) as raised, devices.translate_device_errors():
        raise error_type("INVALID_ARGUMENT: bad shape")
    assert raised.type is error_type


def train_after_initializing_jax(directory):
    jax.numpy.ones(3)
    functions, call = [], WorkerProcess.call

    def record_call(process, function, *arguments):
        functions.append(function)
        return call(process, function, *arguments)

    WorkerProcess.call = record_call
    study = train_study(make_blobs(300), directory, model=["linear", MeanDifference()], grid=GRID)
    assert not study.failures
    assert len(study.features) == 8
    assert study.features["AUC"].min() > 0.8
    assert functions.count(worker.run_jobs) == 4, "Only the estimator's runs leave this process."


def test_process_that_holds_the_devices_trains_on_them(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    script = f"from {__name__} import *; train_after_initializing_jax(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 0
