"""After any fault no finished run is lost, and the features come out the same."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import scaling
from scaling.core.errors import (
    StudyStateError,
)
from tests.helpers import (
    MeanDifference,
    build_command,
    get_run_file_times,
    make_blobs,
    train_study,
    wait_until,
)

GRID = {"sizes": [100, 200], "positive_shares": [0.3, 0.7], "seeds": 2}
EXPERIMENT = """
[data]
path = "data.parquet"
label = "label"
[model]
kind = "tests.study.test_faults:FaultInjector"
[grid]
sizes = [100, 200]
positive_shares = [0.3, 0.7]
seeds = 2
"""
TRAIN_SCRIPT = """
import logging, sys
from tests.helpers import train_study
logging.basicConfig(level=logging.INFO)
train_study(*sys.argv[1:], workers=2)
"""


class FaultInjector(MeanDifference):
    """Small runs fail as the environment variable says, so that the run hash is unaffected."""

    def fit(self, inputs, labels):
        fault, _, flag = os.environ.get("INJECTED_FAULT", "").partition(":")
        if fault == "hang below 1000" and len(labels) < 1_000:
            time.sleep(60)
        if len(labels) == 100:
            if fault == "raise":
                raise RuntimeError("injected error")
            if fault == "hang":
                time.sleep(60)
            if fault == "die" and not (flag and Path(flag).exists()):
                flag and Path(flag).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(inputs, labels)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("experiment")
    make_blobs().to_parquet(directory / "data.parquet")
    (directory / "experiment.toml").write_text(EXPERIMENT)
    return directory / "experiment.toml"


@pytest.fixture(scope="module")
def expected(experiment, tmp_path_factory):
    return train_study(experiment, tmp_path_factory.mktemp("fault_free")).features


def assert_resumes(experiment, directory, expected):
    kept = get_run_file_times(directory)
    study = train_study(experiment, directory)
    pd.testing.assert_frame_equal(study.features, expected)
    assert kept.items() <= get_run_file_times(directory).items()
    assert not study.failures


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_study_resumes_after_the_driver_is_killed(experiment, expected, tmp_path, signal_number):
    # Run in the background, the tests inherit an ignored Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = subprocess.Popen(
        build_command("run", experiment, "--out", tmp_path, "--workers", 1),
        env=os.environ | {"INJECTED_FAULT": "hang"},
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_until(lambda: len(get_run_file_times(tmp_path)) == 4)
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(signal_number)
    stderr = driver.communicate(timeout=30)[1]
    assert driver.returncode != 0
    assert "Traceback" not in stderr
    wait_until(lambda: all(map(has_ended, children)))
    assert_resumes(experiment, tmp_path, expected)


def test_run_is_retried_after_its_worker_is_killed(experiment, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("INJECTED_FAULT", f"die:{tmp_path / 'died'}")
    pd.testing.assert_frame_equal(train_study(experiment, tmp_path).features, expected)
    assert (tmp_path / "died").exists()


def test_run_that_always_kills_its_worker_fails_alone(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("INJECTED_FAULT", "die")
    study = train_study(experiment, tmp_path, grid={"positive_shares": [0.5], "seeds": 1})
    assert len(study.features) == 1
    assert "worker died" in study.failures["baseline, 50 + 50, seed 0"]


def test_failed_run_is_reported_and_the_others_continue(experiment, expected, tmp_path):
    finished = subprocess.run(
        build_command("run", experiment, "--out", tmp_path, "--workers", 1),
        env=os.environ | {"INJECTED_FAULT": "raise"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 1
    assert "(baseline, 30 + 70, seed 1): it raised RuntimeError: injected error" in finished.stderr
    assert len(pd.read_csv(tmp_path / "features.csv")) == 4
    assert "injected error" in (tmp_path / "report.html").read_text()
    assert_resumes(experiment, tmp_path, expected)


def test_study_resumes_after_a_full_disk(experiment, expected, tmp_path, monkeypatch):
    def sync_until_full(_):
        if len(get_run_file_times(tmp_path)) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_until_full)
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            train_study(experiment, tmp_path)
    assert len(list((tmp_path / "runs").iterdir())) == 3
    assert_resumes(experiment, tmp_path, expected)


def test_corrupt_run_files_are_retrained(experiment, expected, tmp_path):
    train_study(experiment, tmp_path)
    truncated, emptied, corrupted, *intact = sorted((tmp_path / "runs").iterdir())
    truncated.write_bytes(truncated.read_bytes()[:-100])
    emptied.write_bytes(b"")
    content = corrupted.read_bytes()
    corrupted.write_bytes(content[:2_000] + bytes([content[2_000] ^ 1]) + content[2_001:])
    before = get_run_file_times(tmp_path)
    pd.testing.assert_frame_equal(train_study(experiment, tmp_path).features, expected)
    assert dict(before.items() & get_run_file_times(tmp_path).items()).keys() == {
        p.name for p in intact
    }


def test_concurrent_commands_train_once(experiment, expected, tmp_path):
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", TRAIN_SCRIPT, experiment, tmp_path],
            stderr=subprocess.PIPE,
            text=True,
        )
        for _ in range(2)
    ]
    stderr = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sorted("Nothing to train" in text for text in stderr) == [False, True]
    assert_resumes(experiment, tmp_path, expected)


def test_extended_grid_trains_only_new_runs(experiment, expected, tmp_path):
    train_study(experiment, tmp_path, grid={"sizes": [100], "seeds": 1})
    assert len(get_run_file_times(tmp_path)) == 2
    assert_resumes(experiment, tmp_path, expected)


def test_superseded_runs_stay_and_are_not_collected(experiment, expected, tmp_path):
    train_study(experiment, tmp_path, drop=["x0"])
    assert_resumes(experiment, tmp_path, expected)
    assert len(get_run_file_times(tmp_path)) == 16


def test_network_scores_are_independent_of_worker_count_and_order(tmp_path):
    table = make_blobs().assign(note=[f"row number {row % 37} of {row}" for row in range(3_000)])
    settings = {"model": {"kind": "mlp", "hidden": [8]}, "text": ["note"], "keep": ["note"]}
    parallel = train_study(table, tmp_path / "a", workers=2, grid=GRID, **settings)
    train_study(table, tmp_path / "b", grid=GRID | {"sizes": [100]}, **settings)
    resumed = train_study(table, tmp_path / "b", grid=GRID, **settings)
    for run in parallel.manifest.runs:
        assert (
            parallel.store.load_run(run.key).scores.tobytes()
            == resumed.store.load_run(run.key).scores.tobytes()
        )


def test_later_format_raises(experiment, tmp_path):
    (tmp_path / "study.json").write_text(json.dumps({"format": 99}))
    for use in (scaling.Study, lambda directory: train_study(experiment, directory)):
        with pytest.raises(StudyStateError, match="99"):
            use(tmp_path)
