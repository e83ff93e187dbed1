"""A training command, through a whole study."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

from scaling.core.errors import ModelError, ParameterError
from tests.helpers import (
    build_command,
    design_study,
    get_run_file_times,
    make_blobs,
    train_study,
    wait_until,
)
from tests.training.helpers import is_running

SCRIPT = Path(__file__).parents[1] / "training/commands/train_script.py"
PLACEHOLDERS = ["{train}", "{validation}", "{output}", "{seed}"]
GRID = {"cells": [[40, 40]], "seeds": 5}
# Scores every row equally. `$3` is the output path, and a fold has 40 rows.
WRITE_SCORES = '(echo score; yes 1 | head -n 40) > "$3"'


@pytest.fixture
def data_path(tmp_path):
    make_blobs(200).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def build_shell_command(script):
    return ["sh", "-c", script, "sh", *PLACEHOLDERS]


def test_command_is_cross_validated_and_never_stored(data_path, tmp_path):
    (records := tmp_path / "records").mkdir()
    directory = tmp_path / "a study"
    command = [sys.executable, SCRIPT, *PLACEHOLDERS, records]
    study = train_study(data_path, directory, label="label", command=command, grid=GRID)
    assert study.features["AUC"].mean() > 0.85
    jobs = [json.loads(path.read_text()) for path in records.iterdir()]
    validation_values = [value for job in jobs for value in job["validation"]["x0"]]
    assert sorted(validation_values) == sorted(pd.read_csv(data_path)["x0"])
    for job in jobs:
        assert job["train"].keys() - job["validation"].keys() == {"label"}
        assert not set(job["train"]["x0"]) & set(job["validation"]["x0"])
    assert [path.suffix for path in (directory / "logs").iterdir()] == [".log"] * 5

    assert SCRIPT.name not in (directory / "experiment.toml").read_text()
    with pytest.raises(ParameterError, match="--command"):
        train_study(directory, directory)
    train_study(directory, directory, command=command)
    assert len(list(records.iterdir())) == 5


@pytest.mark.parametrize(
    "template", ["command = {}\n", '[model]\nkind = "command"\ncommand = {}\n']
)
def test_experiment_file_cannot_hold_a_command(data_path, tmp_path, template):
    command = shlex.join(build_shell_command(f"touch {tmp_path}/called"))
    text = template.format(json.dumps(command)) + '[data]\npath = "data.csv"\nlabel = "label"'
    (tmp_path / "received.toml").write_text(text)
    with pytest.raises(ParameterError, match="'command'"):
        train_study(tmp_path / "received.toml", tmp_path / "study")
    assert not (tmp_path / "called").exists()


def test_commands_are_compared_with_each_other_and_with_models(data_path):
    commands = [build_shell_command("true"), build_shell_command("false")]
    design = design_study(data_path, label="label", command=commands, model="linear", timeout=9)
    specs = {arm: design.training_specs[run.spec_hash] for (arm, _, _), run in design.runs.items()}
    assert {arm: spec.model.kind for arm, spec in specs.items()} == {
        "baseline": "command",
        "command 2": "command",
        "linear": "linear",
    }
    assert specs["command 2"].custom_model.template.arguments[2] == "false"
    assert specs["command 2"].model.timeout == 9


def test_study_stops_if_its_first_jobs_fail(data_path, tmp_path):
    grid = {"sizes": [20, 30, 40], "seeds": 5}
    command = build_shell_command("echo $((6 * 7)) >&2; exit 1")
    with pytest.raises(ModelError, match=r"(?s)seed 0.*\n +42$"):
        train_study(data_path, tmp_path / "study", label="label", command=command, grid=grid)
    assert len(list(tmp_path.glob("study/logs/*.log"))) <= 5


def test_one_failed_job_is_reported_and_the_environment_is_the_users(data_path, tmp_path):
    is_clean = '[ -z "$MALLOC_ARENA_MAX$XLA_PYTHON_CLIENT_PREALLOCATE" ]'
    command = build_shell_command(f"{is_clean} && [ $4 != 1 ] && {WRITE_SCORES}")
    study = train_study(data_path, tmp_path / "study", label="label", command=command, grid=GRID)
    assert list(study.failures) == ["baseline, 40 + 40, seed 1"]


@pytest.mark.parametrize("uses_dask", [False, True])
def test_command_ends_with_a_killed_driver_and_the_study_resumes(
    data_path, tmp_path, uses_dask, request
):
    """Seed 2 blocks until the driver is killed, and records that it received SIGTERM."""
    script = (
        f"if [ $4 = 2 ] && mkdir {tmp_path}/blocked; then trap 'mkdir {tmp_path}/ended' TERM; "
        f"sleep 600 & echo $! > {tmp_path}/blocked/pid; wait; exit 1; fi; {WRITE_SCORES}"
    )
    command = shlex.join(build_shell_command(script))
    experiment = tmp_path / "experiment-file.toml"
    experiment.write_text(
        '[data]\npath="data.csv"\nlabel="label"\n[grid]\ncells=[[40,40]]\nseeds=5'
    )
    directory = tmp_path / "study"
    options = ["--workers", 1]
    if uses_dask:
        cluster = LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp",
            host="127.0.0.1", dashboard_address="127.0.0.1:0",
        )  # fmt: skip
        request.addfinalizer(cluster.close)
        options = ["--scheduler", cluster.scheduler_address]
    arguments = build_command("run", experiment, "--out", directory, "--command", command, *options)
    pid_path = tmp_path / "blocked/pid"
    with subprocess.Popen(arguments) as driver:
        try:
            wait_until(
                lambda: pid_path.exists() and pid_path.read_text() and get_run_file_times(directory)
            )
        finally:
            driver.kill()
    wait_until(lambda: not is_running(int(pid_path.read_text())))
    wait_until((tmp_path / "ended").exists)
    wait_until(lambda: not list(directory.glob("logs/.job-*")))
    finished = get_run_file_times(directory)
    study = train_study(experiment, directory, command=command)
    assert len(study.features) == 5
    assert get_run_file_times(directory).items() > finished.items()
